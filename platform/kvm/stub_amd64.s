#include "go_asm.h"
#include "textflag.h"

// EXIT leaves the machine. The host tells exits apart by their addresses, reads
// the exception's frame itself, and never lets the processor go on from here.
#define EXIT BYTE $0xe6; BYTE $0; BYTE $0x0f; BYTE $0x0b // out %al, $0; ud2
#define EXIT4 EXIT; EXIT; EXIT; EXIT

// stub is all the code of ring 0.
TEXT stub<>(SB), NOSPLIT|NOFRAME, $0
	// One exit for each exception, and then those of the ways to make a syscall.
	EXIT4; EXIT4; EXIT4; EXIT4; EXIT4; EXIT4; EXIT4; EXIT4
	EXIT4

	// At flushOffset. The stack has addresses of entries to store again, a zero,
	// the guest's AX, and the frame to return to. Other processors and the host may
	// be changing an entry, so the store is atomic and changes nothing.
	PCALIGN $const_flushOffset
replay:
	POPQ  AX
	TESTQ AX, AX
	JZ    flush
	LOCK
	ORQ   $0, (AX)
	JMP   replay

flush:
	MOVQ CR3, AX
	MOVQ AX, CR3
	POPQ AX
	IRETQ

	// At resumeOffset. The stack has the frame to return to.
	PCALIGN $const_resumeAlignment
	IRETQ

// func stubCode() *[stubSize]byte
TEXT ·stubCode(SB), NOSPLIT, $0-8
	LEAQ stub<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET
