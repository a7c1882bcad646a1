package seccomp

import (
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/bpf"
)

// An Instruction is struct sock_filter.
type Instruction = bpf.Instruction

// MaxInstructions is the length of the longest program.
const MaxInstructions = unix.BPF_MAXINSNS

const (
	opLoad   = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
	opAnd    = unix.BPF_ALU | unix.BPF_AND
	opJump   = unix.BPF_JMP | unix.BPF_JA
	opEqual  = unix.BPF_JMP | unix.BPF_JEQ
	opAbove  = unix.BPF_JMP | unix.BPF_JGT
	opAtOrUp = unix.BPF_JMP | unix.BPF_JGE
	opAnyBit = unix.BPF_JMP | unix.BPF_JSET
	opReturn = unix.BPF_RET | unix.BPF_K
)

// valid applies Linux's rules for a seccomp program: it uses part of classic
// BPF, stays within bounds, and reads no scratch word that it may not have written.
func valid(program []Instruction) bool {
	if len(program) == 0 || len(program) > MaxInstructions {
		return false
	}
	// unwritten has the scratch words that some way to each instruction leaves unset.
	unwritten := make([]uint16, len(program))
	unwritten[0] = 1<<unix.BPF_MEMWORDS - 1
	for at, in := range program {
		unset, skips := unwritten[at], [2]uint32{}
		switch code := in.OpCode; code {
		case opReturn, unix.BPF_RET | unix.BPF_A:
			continue
		case unix.BPF_ST, unix.BPF_STX:
			if in.K >= unix.BPF_MEMWORDS {
				return false
			}
			unset &^= 1 << in.K
		case unix.BPF_LD | unix.BPF_MEM, unix.BPF_LDX | unix.BPF_MEM:
			if in.K >= unix.BPF_MEMWORDS || unset&(1<<in.K) != 0 {
				return false
			}
		case opJump:
			skips = [2]uint32{in.K, in.K}
		default:
			switch code &^ unix.BPF_X {
			case opEqual, opAbove, opAtOrUp, opAnyBit:
				skips = [2]uint32{uint32(in.JumpIfTrue), uint32(in.JumpIfFalse)}
			default:
				if !validStatement(in) {
					return false
				}
			}
		}
		for _, skip := range skips {
			if uint64(skip) >= uint64(len(program)-at-1) {
				return false
			}
			unwritten[at+1+int(skip)] |= unset
		}
	}
	return true
}

// validStatement is for what neither jumps nor uses the scratch words.
func validStatement(in Instruction) bool {
	switch in.OpCode {
	case opLoad:
		return in.K < uint32(callSize) && in.K%4 == 0
	case unix.BPF_ALU | unix.BPF_DIV:
		return in.K != 0
	case unix.BPF_ALU | unix.BPF_LSH, unix.BPF_ALU | unix.BPF_RSH:
		return in.K < 32
	case unix.BPF_LD | unix.BPF_LEN, unix.BPF_LDX | unix.BPF_LEN, unix.BPF_LD | unix.BPF_IMM, unix.BPF_LDX | unix.BPF_IMM,
		unix.BPF_MISC | unix.BPF_TAX, unix.BPF_MISC | unix.BPF_TXA, unix.BPF_ALU | unix.BPF_NEG:
		return true
	}
	switch in.OpCode&^unix.BPF_X ^ unix.BPF_ALU {
	case unix.BPF_ADD, unix.BPF_SUB, unix.BPF_MUL, unix.BPF_DIV, unix.BPF_AND, unix.BPF_OR, unix.BPF_XOR, unix.BPF_LSH, unix.BPF_RSH:
		return true
	}
	return false
}
