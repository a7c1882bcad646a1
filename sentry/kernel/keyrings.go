package kernel

import "github.com/redoubt-sandbox/redoubt/sentry/keys"

// Keys is the task as a user of keyrings.
func (t *Task) Keys() keys.Caller {
	if t.keyrings == nil {
		t.keyrings = t.kernel.keys.NewRings()
	}
	return keys.Caller{Rings: t.keyrings, Credentials: t.Credentials()}
}
