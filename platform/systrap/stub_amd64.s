#include "go_asm.h"
#include "textflag.h"

#define SYS_mmap 9
#define SYS_munmap 11
#define SYS_rt_sigreturn 15
#define SYS_sched_yield 24
#define SYS_madvise 28
#define SYS_futex 202
#define FUTEX_WAIT 0
#define EFAULT 14
#define SIGSYS 31
#define CALL_SIZE 56

// What a copy was for, in R14.
#define ORDERED 0
#define FETCHED 1
#define POSTED 2

// EACH moves the general registers, but for RCX and R11, in one direction.
#define EACH(move) \
	move(R8, general_r8) \
	move(R9, general_r9) \
	move(R10, general_r10) \
	move(R12, general_r12) \
	move(R13, general_r13) \
	move(R14, general_r14) \
	move(R15, general_r15) \
	move(DI, general_rdi) \
	move(SI, general_rsi) \
	move(BP, general_rbp) \
	move(BX, general_rbx) \
	move(DX, general_rdx) \
	move(AX, general_rax) \
	move(SP, general_rsp)
#define SAVE(register, field) MOVQ register, (header_light+field)(CX);
#define LOAD(register, field) MOVQ (header_light+field)(CX), register;

// stub is all the code that a guest process has of ours. It is dumb: it reports
// a trap, carries out orders, and resumes. It uses neither the guest's stack nor
// a vector register, and keeps its header in R12.
//
// Nothing depends on its honesty: the guest can jump anywhere in it.
TEXT stub<>(SB), NOSPLIT|NOFRAME, $0
	JMP start

	// At lightEntry, the light way in: no signal, and R11 is the return address.
	// GS holds the complement of the header's address, unless the guest has taken
	// it. Nothing here changes a flag before they are saved.
	PCALIGN   $const_lightEntry
	RDGSBASEQ CX
	NOTQ      CX
	BSWAPQ    CX
	MOVBLZX   CX, CX
	JCXZQ     light
	JMP       refuse

	PCALIGN $const_refusal

refuse:
	UD2

	// At copyInstruction, the one place where a fault is expected.
	PCALIGN $const_copyInstruction

move:
	REP
	MOVSB
	CMPL R14, $FETCHED
	JEQ  fetched
	JHI  delivered
	MOVQ CX, AX
	JMP  result

light:
	RDGSBASEQ CX
	NOTQ      CX
	EACH(SAVE)
	MOVQ      R11, (header_light+general_rip)(CX)
	LEAQ      (header_light+general_eflags+8)(CX), SP
	BYTE      $0x9c // PUSHFQ, which the assembler would count
	CLD
	MOVQ      CX, R12
	MOVQ      (header_light+general_eflags)(CX), AX
	MOVQ      AX, (header_light+general_r11)(CX)
	LEAQ      header_light(CX), BX
	MOVL      $SIGSYS, DI
	XORL      DX, DX
	JMP       trapped

start:
	TESTL DI, DI
	JZ    born

	// A signal handler, on the mailbox, with the ucontext in DX and every signal
	// but a fault blocked. The light way blocks none. So a signal can land in the stub.
	MOVQ (frame_general+general_rip)(DX), AX
	LEAQ stub<>(SB), BX
	SUBQ BX, AX
	CMPQ AX, $4096
	JCC  heavy
	CMPL DI, $const_interruptSignal
	JEQ  ignore // the Sentry sends another if it still wants one
	CMPL AX, $const_copyInstruction
	JNE  heavy
	ADDQ $2, (frame_general+general_rip)(DX)

ignore:
	MOVQ DX, SP
	JMP  sigreturn

heavy:
	MOVQ DX, R12
	ORQ  $(const_mailboxSize-1), R12
	SUBQ $(const_headerSize-1), R12
	LEAQ frame_general(DX), BX

trapped:
	MOVQ      DX, header_frame(R12)
	RDFSBASEQ AX
	MOVQ      AX, header_fsBase(R12)
	RDGSBASEQ AX
	MOVQ      AX, header_gsBase(R12)

	// Fetch what the syscall's hint names. BX points at the guest's registers.
	XORL    R13, R13
	XORL    CX, CX
	CMPL    DI, $SIGSYS
	JNE     fetched
	MOVL    general_rax(BX), AX
	CMPL    AX, $const_hintCount
	JCC     fetched
	LEAQ    stub<>(SB), SI
	MOVWLZX const_hintsOffset(SI)(AX*2), AX
	MOVBLZX AX, SI
	TESTL   SI, SI
	JZ      fetched
	MOVQ    (BX)(SI*1), SI
	CMPQ    SI, $const_lowestAddress // or else it is null, or a number
	JCS     fetched
	SHRL    $8, AX
	LEAL    -const_fixedSize(AX), DX
	IMULL   $const_sizeUnit, DX
	CMPL    AX, $const_fixedSize
	JCC     sized
	MOVQ    (BX)(AX*1), DX

sized:
	CMPQ DX, $const_transferSize
	JHI  fetched
	MOVQ SI, header_at(R12)
	LEAQ -const_stackTop(R12), DI
	MOVL DX, CX
	MOVL DX, R13
	MOVL $FETCHED, R14
	JMP  move

fetched:
	SUBL CX, R13
	MOVL R13, header_length(R12)

report:
	MOVL $const_turnSentry, header_turn(R12)

wait:
	RDTSC
	MOVL AX, R13
	MOVL $const_stubYields, R14

spin:
	CMPL header_turn(R12), $const_turnSentry
	JNE  obey
	MOVL header_waitBy(R12), BX
	CMPL BX, $const_waitByRinging
	JEQ  ring
	CMPL BX, $const_waitBySleeping
	JEQ  sleep
	CMPL BX, $const_waitBySpinning
	JNE  yield
	PAUSE

timed:
	RDTSC
	SUBL R13, AX
	CMPL AX, $const_spinCycles
	JCS  spin
	JMP  ring

yield:
	MOVL $SYS_sched_yield, AX
	SYSCALL
	CMPL BX, $const_waitByLoitering
	JEQ  timed
	DECL R14
	JNZ  spin
	CMPL header_turn(R12), $const_turnSentry
	JNE  obey
	MOVL $const_waitByRinging, header_waitBy(R12)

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
	MOVL  header_turn(R12), BX
	CMPL  BX, $const_turnResume
	JNE   order
	CMPL  header_calls(R12), $0
	JNE   calls
	MOVL  header_length(R12), CX
	TESTL CX, CX
	JZ    resume
	LEAQ  -const_stackTop(R12), SI
	MOVQ  header_at(R12), DI
	MOVL  $POSTED, R14

	// An order may have moved SP, and a fault's frame must go below the guest's.
	MOVQ  header_frame(R12), AX
	TESTQ AX, AX
	JZ    move
	LEAQ  -8(AX), SP
	JMP   move

	// If another thread has taken the memory away meanwhile, the syscall fails.
delivered:
	TESTL   CX, CX
	JZ      resume
	LEAQ    header_light(R12), BX
	MOVQ    header_frame(R12), AX
	LEAQ    frame_general(AX), CX
	TESTQ   AX, AX
	CMOVQNE CX, BX
	MOVQ    $-EFAULT, general_rax(BX)
	JMP     resume

calls:
	LEAQ -const_stackTop(R12), R13
	MOVL header_calls(R12), R14

next:
	MOVQ (R13), AX
	MOVQ 8(R13), DI
	MOVQ 16(R13), SI
	MOVQ 24(R13), DX
	MOVQ 32(R13), R10
	MOVQ 40(R13), R8
	MOVQ 48(R13), R9
	SYSCALL
	CMPQ AX, $-4095
	JCC  failed
	ADDQ $CALL_SIZE, R13
	DECL R14
	JNZ  next
	CMPL BX, $const_turnResume
	JEQ  resume

failed:
	CMPL BX, $const_turnResume
	JNE  result

	// The guest must not run without that change. A call that nobody ordered ends it.
	MOVL $SYS_munmap, AX
	XORL SI, SI
	SYSCALL
	JMP  failed

resume:
	MOVQ      header_fsBase(R12), AX
	WRFSBASEQ AX
	MOVQ      header_gsBase(R12), AX
	WRGSBASEQ AX
	MOVQ      header_frame(R12), AX
	TESTQ     AX, AX
	JZ        leave
	MOVQ      AX, SP

sigreturn:
	MOVL $SYS_rt_sigreturn, AX
	SYSCALL

leave:
	MOVQ R12, CX
	LEAQ (header_light+general_eflags)(CX), SP
	BYTE $0x9d // POPFQ
	EACH(LOAD)
	MOVQ (header_light+general_r11)(CX), R11
	MOVQ (header_light+general_rip)(CX), CX
	JMP  CX

order:
	MOVQ (header_call+8)(R12), DI
	MOVQ (header_call+16)(R12), SI
	MOVQ (header_call+24)(R12), DX
	CMPL BX, $const_turnCopy
	JEQ  copy
	CMPL BX, $const_turnSentry
	JEQ  wait
	CMPL BX, $const_turnSwap
	JEQ  swap
	CMPL BX, $const_turnFrame
	JEQ  refuse
	CMPL BX, $const_turnSettle
	JEQ  calls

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
	MOVQ R14, DI
	MOVL $const_ringSyscall, AX
	SYSCALL
	LEAQ (const_headerSize-const_mailboxSize)(R12), DI
	MOVL $const_mailboxSize, SI
	MOVL $const_mailboxProt, DX
	MOVL $const_mailboxFlags, R10
	MOVQ R15, R8
	MOVQ R13, R9
	MOVL $SYS_mmap, AX
	SYSCALL
	MOVL $const_mailboxAdvice, DX
	XORL R10, R10
	XORL R8, R8
	XORL R9, R9
	MOVL $SYS_madvise, AX
	SYSCALL

result:
	MOVQ AX, header_result(R12)
	JMP  report

swap:
	MOVQ     $-1, header_result(R12) // stays if it faults
	MOVL     SI, AX
	LOCK
	CMPXCHGL DX, (DI)
	JMP      result

	// The Sentry may withdraw a copy until the stub has claimed it, and then
	// offer another, so the arguments are read afresh.
copy:
	MOVL     BX, AX
	MOVL     $const_turnCopying, BX
	LOCK
	CMPXCHGL BX, header_turn(R12)
	JNE      wait
	MOVQ     (header_call+8)(R12), DI
	MOVQ     (header_call+16)(R12), SI
	MOVQ     (header_call+24)(R12), CX
	MOVL     $ORDERED, R14
	JMP      move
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

// func currentCore() core
TEXT ·currentCore(SB), NOSPLIT, $0-4
	RDTSCP
	ANDL $0xfff, CX
	MOVL CX, ret+0(FP)
	RET
