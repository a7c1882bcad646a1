package auth

import "errors"

var errPrivateNamespace = errors.New("a user namespace cannot leave its kernel")

// GobEncode lets Credentials be encoded, if they are in the initial namespace: gob
// leaves a nil pointer out.
func (*UserNamespace) GobEncode() ([]byte, error) { return nil, errPrivateNamespace }

// GobDecode is the other half of GobEncode.
func (*UserNamespace) GobDecode([]byte) error { return errPrivateNamespace }
