package mm

import "sync/atomic"

// maxSandboxMappings bounds the mappings of all address spaces together.
const maxSandboxMappings = 1 << 22

// A Budget counts the mappings of a sandbox. Changes under way can overshoot.
type Budget struct{ mappings atomic.Int64 }

func (b *Budget) room() int { return maxSandboxMappings - int(b.mappings.Load()) }

func (b *Budget) add(n int) { b.mappings.Add(int64(n)) }

// room is how many more mappings the tree may have.
func (t *tree) room() int { return min(MaxMappings-t.items.Len(), t.budget.room()) }
