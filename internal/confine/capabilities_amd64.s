#include "textflag.h"

#define SYS_rt_sigreturn 15
#define SYS_capset 126
#define SYS_landlock_restrict_self 446
#define CAPABILITY_VERSION_3 0x20080522

// The host calls this as a signal handler. The upper half of the signal's value is a
// Landlock ruleset, or negative. capset's arguments are built in the red zone: a
// header for this thread, then six words. The first two, the low effective and
// permitted sets, are the lower half. The rest are zero.
TEXT drop<>(SB), NOSPLIT|NOFRAME, $0
	MOVL  24(SI), DX
	MOVL  28(SI), DI
	TESTL DI, DI
	JS    capabilities
	XORL  SI, SI
	MOVQ  $SYS_landlock_restrict_self, AX
	SYSCALL
	TESTQ AX, AX
	JZ    capabilities
	RET

capabilities:
	MOVQ SP, DI
	SUBQ $32, DI
	MOVQ $CAPABILITY_VERSION_3, 0(DI)
	MOVL DX, 8(DI)
	MOVL DX, 12(DI)
	MOVQ $0, 16(DI)
	MOVQ $0, 24(DI)
	LEAQ 8(DI), SI
	MOVQ $SYS_capset, AX
	SYSCALL
	RET

TEXT restore<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ $SYS_rt_sigreturn, AX
	SYSCALL
	INT  $3

// func dropHandler() (handler, restorer uintptr)
TEXT ·dropHandler(SB), NOSPLIT, $0-16
	LEAQ drop<>(SB), AX
	MOVQ AX, handler+0(FP)
	LEAQ restore<>(SB), AX
	MOVQ AX, restorer+8(FP)
	RET
