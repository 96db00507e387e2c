# Turns a list of function names into lines for the C preprocessor, SYMBOL(name).
#
# CUDA has a second name, ending in _ptds or _ptsz, for each function that takes the default
# stream. With -v aliases=1 this writes a linker script that gives those the first name's address.
/^#/ { next }
{
	for (i = 1; i <= NF; i++) {
		first = $i
		second = sub(/_pt(ds|sz)$/, "", first)
		if (aliases && second)
			print $i " = " first ";"
		else if (!aliases && !second)
			print "SYMBOL(" $i ")"
	}
}
