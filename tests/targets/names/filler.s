# 12 MB of compilation units without code, and as much in .debug_line.
	.section .debug_abbrev, "", @progbits
.Labbreviations:
	.byte 1, 0x11, 0, 0, 0, 0	# a compile unit, without children or attributes

	.section .debug_info, "", @progbits
	.rept 120
	.long 100008
	.short 4
	.long .Labbreviations
	.byte 8, 1
	.fill 100000, 1, 0
	.endr

	.section .debug_line, "", @progbits
	.fill 12000000, 1, 0

	.section .note.GNU-stack, "", @progbits
