// Package policy says what a sandbox may reach: it parses the rules, and answers
// allow or deny. It is not an API.
//
// It does no I/O but read a policy file. The gofer and the broker enforce its
// answers, outside the Sentry. Every type here can be sent to them with gob.
package policy
