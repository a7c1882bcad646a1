#include "go_asm.h"
#include "textflag.h"

#define SYS_clone 56
#define SYS_exit 60
#define SYS_futex 202

#define CLONE_VM 0x100
#define CLONE_FILES 0x400
#define CLONE_VFORK 0x4000
#define CLONE_PARENT 0x8000

// func cloneSource(s *script, entry uint64) int64
//
// A fork inherits the restartable sequence that libc registers for each thread,
// and Linux kills a task whose sequence is unmapped. CLONE_VM drops the
// registration, so the source is forked from a go-between made that way.
TEXT ·cloneSource(SB), NOSPLIT, $0-24
	MOVQ s+0(FP), BX
	MOVQ entry+8(FP), R12
	MOVL $(CLONE_VM|CLONE_FILES|CLONE_VFORK), DI
	XORL SI, SI
	MOVL $SYS_clone, AX
	SYSCALL
	TESTQ AX, AX
	JZ    between
	MOVQ  AX, ret+16(FP)
	RET

between:
	MOVL  $(CLONE_FILES|CLONE_PARENT), DI
	MOVL  $SYS_clone, AX
	SYSCALL
	TESTQ AX, AX
	JNZ   leave
	JMP   R12

leave:
	MOVQ AX, script_pid(BX)
	XORL DI, DI
	MOVL $SYS_exit, AX
	SYSCALL

// bootstrap makes the calls of the script in BX, then enters the stub, which
// starts the same page. It runs from the arena, and uses no stack.
TEXT bootstrap<>(SB), NOSPLIT|NOFRAME, $0
	LEAQ script_calls(BX), R13

next:
	MOVQ Call_Number(R13), AX
	MOVQ (Call_Args+0)(R13), DI
	MOVQ (Call_Args+8)(R13), SI
	MOVQ (Call_Args+16)(R13), DX
	MOVQ (Call_Args+24)(R13), R10
	MOVQ (Call_Args+32)(R13), R8
	MOVQ (Call_Args+40)(R13), R9
	SYSCALL
	MOVQ AX, script_result(BX)
	CMPQ AX, $-4096
	JHI  finish
	ADDQ $Call__size, R13
	INCQ script_completed(BX)
	MOVQ script_completed(BX), AX
	CMPQ AX, script_count(BX)
	JNE  next

finish:
	MOVL $1, script_done(BX)
	LEAQ script_done(BX), DI
	MOVL $const_FutexWake, SI
	MOVL $1, DX
	MOVL $SYS_futex, AX
	SYSCALL
	XORL DI, DI
	MOVQ script_completed(BX), AX
	CMPQ AX, script_count(BX)
	JEQ  enter
	MOVL $SYS_exit, AX
	SYSCALL

enter:
	LEAQ -const_bootstrapOffset(R12), AX
	MOVQ (script_registers+0)(BX), R12
	MOVQ (script_registers+8)(BX), R13
	MOVQ (script_registers+16)(BX), R14
	MOVQ (script_registers+24)(BX), R15
	JMP  AX
	QUAD $const_EndOfCode

// func bootstrapCode() unsafe.Pointer
TEXT ·bootstrapCode(SB), NOSPLIT, $0-8
	LEAQ bootstrap<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET
