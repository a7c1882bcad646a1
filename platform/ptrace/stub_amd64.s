#include "go_asm.h"
#include "textflag.h"

#define SYS_pause 34

// stub has three pieces, at fixed offsets. Each of the last two ends in a
// breakpoint that hands the result to the tracer.
TEXT stub<>(SB), NOSPLIT|NOFRAME, $0
	// A stub without a tracer waits here.
park:
	MOVL $SYS_pause, AX
	SYSCALL
	JMP  park

	// At callOffset: make a host call. A clone, marked by BX, parks its child.
	PCALIGN $const_callOffset
	SYSCALL
	ORQ     AX, BX
	JZ      park
	BYTE    $0xcc

	// At swapOffset: compare and swap.
	PCALIGN  $const_swapOffset
	LOCK
	CMPXCHGL DX, (DI)
	BYTE     $0xcc
	JMP      park
	QUAD     $0xcccccccccccccccc // host.EndOfCode

// func stubCode() unsafe.Pointer
TEXT ·stubCode(SB), NOSPLIT, $0-8
	LEAQ stub<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET
