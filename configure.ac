AC_PREREQ([2.69])
AC_INIT([efakit], [0.1.0])
AC_CONFIG_SRCDIR([sim/efasim.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([build-aux/m4])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
AS_CASE([$host_os], [linux*], [], [AC_MSG_ERROR([efakit runs on Linux only])])

AC_PROG_CC
AC_PROG_AWK
AC_PROG_LN_S
: "${AR_FLAGS=cr}"
ARFLAGS=cr
AC_SUBST([ARFLAGS])
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
AC_SEARCH_LIBS([dlopen], [dl])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARNINGS="-Wall -Wextra -Wshadow -Wvla -Wno-unused-parameter"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

AC_ARG_ENABLE([debug],
  [AS_HELP_STRING([--enable-debug], [assert invariants at run time, and abort when one is broken])])
BUILD_KIND=release
AS_IF([test "$enable_debug" = yes],
  [BUILD_KIND=debug
   AC_DEFINE([EFAKIT_DEBUG], [1], [Define to compile the assertions in.])])
AC_SUBST([BUILD_KIND])

AC_ARG_WITH([libfabric],
  [AS_HELP_STRING([--with-libfabric=DIR], [build against the libfabric that is installed in DIR])])
AS_CASE([$with_libfabric],
  [""|yes], [PKG_CHECK_MODULES([FABRIC], [libfabric >= 1.17])],
  [fabric_libdir=$with_libfabric/lib
   test -e "$with_libfabric/lib64/libfabric.so" && fabric_libdir=$with_libfabric/lib64
   AS_IF([test -e "$with_libfabric/include/rdma/fabric.h" && test -e "$fabric_libdir/libfabric.so"],
     [], [AC_MSG_ERROR([there is no libfabric with headers in $with_libfabric])])
   FABRIC_CFLAGS="-isystem $with_libfabric/include"
   # DT_RUNPATH, so that LD_LIBRARY_PATH can still choose another libfabric.
   FABRIC_LIBS="-L$fabric_libdir -Wl,--enable-new-dtags,-rpath,$fabric_libdir -lfabric"])

AC_CHECK_HEADER([infiniband/verbs.h], [],
  [AC_MSG_ERROR([rdma-core's headers are missing: install libibverbs-dev or rdma-core-devel])])
AC_CHECK_DECL([IBV_FORK_UNNEEDED], [], [AC_MSG_ERROR([rdma-core 35 or later is needed])],
  [#include <infiniband/verbs.h>])

AC_ARG_WITH([device],
  [AS_HELP_STRING([--with-device=real|sim],
    [link the provider against rdma-core (the default) or against the simulator])],
  [], [with_device=real])
AS_CASE([$with_device],
  [real], [AC_CHECK_LIB([efa], [efadv_create_qp_ex], [:],
            [AC_MSG_ERROR([rdma-core's libefa is missing: install it, or use --with-device=sim])],
            [-libverbs])],
  [sim], [],
  [AC_MSG_ERROR([unknown device '$with_device': say real or sim])])
AM_CONDITIONAL([SIMULATED_DEVICE], [test "$with_device" = sim])

PKG_CHECK_MODULES([INIH], [inih])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_ARG_WITH([cuda],
  [AS_HELP_STRING([--with-cuda=DIR],
    [check our CUDA declarations against the toolkit in DIR (default: /usr/local/cuda, if there)])],
  [], [with_cuda=auto])
AC_MSG_CHECKING([for a CUDA toolkit to check declarations against])
CUDA_HOME=/usr/local/cuda
AS_CASE([$with_cuda], [auto|yes|no], [], [CUDA_HOME=$with_cuda])
CUDA_MAJOR=$($AWK '/^#define CUDA_VERSION/ && $3 >= 12050 { print int($3 / 1000) }' \
  "$CUDA_HOME/include/cuda.h" 2>/dev/null)
AS_CASE([$with_cuda:$CUDA_MAJOR],
  [no:*], [CUDA_HOME=],
  [*:12|*:13], [],
  [auto:*], [CUDA_HOME=],
  [AC_MSG_ERROR([there is no CUDA toolkit from 12.5 to 13 in $CUDA_HOME])])
AC_MSG_RESULT([${CUDA_HOME:-none}])
AC_SUBST([CUDA_HOME])
AC_SUBST([CUDA_MAJOR])
AM_CONDITIONAL([HAVE_CUDA], [test -n "$CUDA_HOME"])

AC_ARG_WITH([newer-headers],
  [AS_HELP_STRING([--with-newer-headers="DIR..."],
    [also check our libefa and libfabric declarations against the headers in each DIR/include])])
CHECKED_HEADERS=/usr/include
AS_CASE([$with_libfabric], [""|yes], [], [CHECKED_HEADERS="$CHECKED_HEADERS $with_libfabric/include"])
AS_CASE([$with_newer_headers], [yes|no], [with_newer_headers=])
for dir in $with_newer_headers; do
  AS_IF([test -e "$dir/include/infiniband/efadv.h" || test -e "$dir/include/rdma/fabric.h"], [],
    [AC_MSG_ERROR([there are no headers of libefa or libfabric in $dir/include])])
  CHECKED_HEADERS="$CHECKED_HEADERS $dir/include"
done
AS_IF([test "$cross_compiling" = yes], [CHECKED_HEADERS=${CHECKED_HEADERS#/usr/include}])
AC_SUBST([CHECKED_HEADERS])

AC_CONFIG_FILES([Makefile tests/Makefile sim/efasim.pc])
AC_OUTPUT
