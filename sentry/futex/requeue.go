package futex

import "golang.org/x/sys/unix"

// A Requeue wakes some waiters on From, and makes some more wait on To.
type Requeue struct {
	From, To   Word
	Wake, Move int

	// With Compare, it fails with EAGAIN unless From holds Value.
	Compare bool
	Value   uint32
}

// Requeue returns the number of waiters that it woke or moved.
func (tb *Table) Requeue(t Task, r Requeue) (int, error) {
	if r.Wake < 0 || r.Move < 0 {
		return 0, unix.EINVAL
	}
	p, err := tb.lockPair(t, r.From, r.To)
	if err != nil {
		return 0, err
	}
	defer p.unlock()
	if r.Compare {
		if err := r.From.expect(t, r.Value); err != nil {
			return 0, err
		}
	}
	count := 0
	for w := range p.bucket1.waitersOn(p.id1) {
		switch {
		case count >= r.Wake+r.Move:
			return count, nil
		case !w.isPlain():
			return 0, unix.EINVAL
		case count < r.Wake:
			p.bucket1.release(w)
		default:
			w.id = p.id2
			if p.bucket2 != p.bucket1 {
				p.bucket1.unlink(w)
				p.bucket2.push(w)
			}
		}
		count++
	}
	return count, nil
}

// An Operation is the last argument of FUTEX_WAKE_OP: a change to a word, and
// a test of its old value.
type Operation uint32

// signed12 extends the sign of a 12-bit field.
func signed12(field Operation) int32 { return int32(field<<20) >> 20 }

func (op Operation) apply(old uint32) (uint32, error) {
	const set, add, or, andNot, xor, operandIsShift = 0, 1, 2, 3, 4, 1 << 31
	operand := uint32(signed12(op >> 12))
	if op&operandIsShift != 0 {
		operand = 1 << (operand & 31)
	}
	switch op >> 28 & 7 {
	case set:
		return operand, nil
	case add:
		return old + operand, nil
	case or:
		return old | operand, nil
	case andNot:
		return old &^ operand, nil
	case xor:
		return old ^ operand, nil
	}
	return 0, unix.ENOSYS
}

func (op Operation) test(old uint32) (bool, error) {
	a, b := int32(old), signed12(op)
	results := [...]bool{a == b, a != b, a < b, a <= b, a > b, a >= b}
	if comparison := int(op >> 24 & 15); comparison < len(results) {
		return results[comparison], nil
	}
	return false, unix.ENOSYS
}

// WakeOp changes the second word and wakes waiters on the first, and also on
// the second if its old value passes the test.
func (tb *Table) WakeOp(t Task, first, second Word, count1, count2 int, op Operation) (int, error) {
	p, err := tb.lockPair(t, first, second)
	if err != nil {
		return 0, err
	}
	defer p.settle()
	old, err := p.update(t, second, op.apply)
	if err != nil {
		return 0, err
	}
	passed, err := op.test(old)
	if err != nil {
		return 0, err
	}
	woken, err := p.bucket1.wake(p.id1, AnyBit, count1)
	if err != nil || !passed {
		return woken, err
	}
	more, err := p.bucket2.wake(p.id2, AnyBit, count2)
	return woken + more, err
}
