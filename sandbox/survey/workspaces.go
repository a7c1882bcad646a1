package survey

import (
	"io"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/workspace"
)

// ListWorkspaces prints the user's workspaces.
func ListWorkspaces(out io.Writer, asJSON bool) error { return workspace.List(out, asJSON) }
