# shellcheck shell=sh
# The releases of libfabric and rdma-core that the tests run on, besides the system's.
# quickstart and .ci/run source this file, after they have set $releases and defined quietly().
: "${releases:?}"

versions="1.22.0 2.0.0 2.1.0 2.2.0 2.3.1 2.4.0 2.5.1 2.6.0"

export_releases() {
	for version in $versions; do
		export "EFAKIT_LIBFABRIC_$(echo "${version%.*}" | tr . _)=$releases/$version"
	done
	export EFAKIT_RDMA_CORE="$releases/rdma-core"
}

# Prints the name of a program that installs from conda-forge, and fails if there is none.
find_conda() {
	command -v micromamba || command -v mamba || command -v conda
}

# from_conda NAME FILE PACKAGE...: installs the packages in $releases/NAME, unless FILE is there.
from_conda() {
	folder=$releases/$1 file=$2
	shift 2
	[ ! -e "$folder/$file" ] || return 0
	quietly "$(find_conda)" create -y -p "$folder" --override-channels -c conda-forge "$@"
}

fetch_releases() {
	from_conda 2.6.0 lib/libfabric.so.1 libfabric=2.6.0 rdma-core=65
	for version in $versions; do from_conda "$version" lib/libfabric.so.1 "libfabric=$version"; done
	mkdir -p "$releases/rdma-core"
	for name in ibverbs.so.1 efa.so.1 nl-3.so.200 nl-route-3.so.200; do
		ln -sf "../2.6.0/lib/lib$name" "$releases/rdma-core"
	done
}
