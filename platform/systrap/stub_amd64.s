#include "go_asm.h"
#include "textflag.h"

#define SYS_mmap 9
#define SYS_rt_sigreturn 15
#define SYS_madvise 28
#define SYS_futex 202
#define FUTEX_WAIT 0

// stub is all the code that a guest process has of ours. It is dumb: it reports
// a trap, carries out orders, and resumes. It runs with every signal blocked,
// uses no stack and no vector register, and keeps its header in R12.
//
// Nothing depends on its honesty: the guest can jump anywhere in it.
TEXT stub<>(SB), NOSPLIT|NOFRAME, $0
	TESTL DI, DI
	JZ    born

	// A signal handler, on the mailbox, with the ucontext in DX.
	MOVQ      DX, R12
	ORQ       $(const_mailboxSize-1), R12
	SUBQ      $(const_headerSize-1), R12
	MOVQ      DX, header_frame(R12)
	RDFSBASEQ AX
	MOVQ      AX, header_fsBase(R12)
	RDGSBASEQ AX
	MOVQ      AX, header_gsBase(R12)

report:
	MOVL $const_turnSentry, header_turn(R12)
	CMPL header_polled(R12), $0
	JEQ  ring
	RDTSC
	MOVL AX, BX

spin:
	PAUSE
	CMPL header_turn(R12), $const_turnSentry
	JNE  obey
	CMPL header_polled(R12), $0
	JEQ  ring
	RDTSC
	SUBL BX, AX
	CMPL AX, $const_spinCycles
	JCS  spin

ring:
	MOVL $const_ringSyscall, AX
	SYSCALL
	CMPL header_turn(R12), $const_turnSentry
	JNE  obey
	CMPQ AX, $const_replySleep
	JNE  ring

sleep:
	LEAQ header_turn(R12), DI
	MOVL $FUTEX_WAIT, SI
	MOVL $const_turnSentry, DX
	XORL R10, R10
	MOVL $SYS_futex, AX
	SYSCALL
	CMPL header_turn(R12), $const_turnSentry
	JEQ  sleep

obey:
	MOVL header_turn(R12), BX
	CMPL BX, $const_turnResume
	JNE  order
	MOVQ header_fsBase(R12), AX
	WRFSBASEQ AX
	MOVQ header_gsBase(R12), AX
	WRGSBASEQ AX
	MOVQ header_frame(R12), SP
	MOVL $SYS_rt_sigreturn, AX
	SYSCALL

order:
	MOVQ (header_call+8)(R12), DI
	MOVQ (header_call+16)(R12), SI
	MOVQ (header_call+24)(R12), DX
	CMPL BX, $const_turnSwap
	JEQ  swap

	// A child cannot read this mailbox, so it gets its birth in registers,
	// of which SP is free.
	MOVQ  (header_birth+birth_header)(R12), SP
	MOVQ  (header_birth+birth_offset)(R12), R13
	MOVQ  (header_birth+birth_password)(R12), R14
	MOVQ  (header_birth+birth_fd)(R12), R15
	MOVQ  (header_call+32)(R12), R10
	MOVQ  (header_call+40)(R12), R8
	MOVQ  (header_call+48)(R12), R9
	MOVQ  header_call(R12), AX
	SYSCALL
	CMPL  BX, $const_turnClone
	JNE   result
	TESTQ AX, AX
	JNZ   result
	MOVQ  SP, R12

born:
	MOVQ  R14, DI
	MOVL  $const_ringSyscall, AX
	SYSCALL
	LEAQ  (const_headerSize-const_mailboxSize)(R12), DI
	MOVL  $const_mailboxSize, SI
	MOVL  $const_mailboxProt, DX
	MOVL  $const_mailboxFlags, R10
	MOVQ  R15, R8
	MOVQ  R13, R9
	MOVL  $SYS_mmap, AX
	SYSCALL
	MOVL  $const_mailboxAdvice, DX
	XORL  R10, R10
	XORL  R8, R8
	XORL  R9, R9
	MOVL  $SYS_madvise, AX
	SYSCALL

result:
	MOVQ AX, header_result(R12)
	JMP  report

swap:
	MOVL     SI, AX
	LOCK
	CMPXCHGL DX, (DI)
	JMP      result
	QUAD     $0xcccccccccccccccc // host.EndOfCode

// func stubCode() unsafe.Pointer
TEXT ·stubCode(SB), NOSPLIT, $0-8
	LEAQ stub<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET

// func pause()
TEXT ·pause(SB), NOSPLIT, $0-0
	PAUSE
	RET
