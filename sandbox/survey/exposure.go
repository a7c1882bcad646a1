package survey

import (
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/adhoc"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/exposure"
	"github.com/redoubt-sandbox/redoubt/sandbox/setup"
)

// An Exposure is what a sandbox would be given.
type Exposure = exposure.Report

// ExplainDo reports what `do` would expose from the current folder. It fails where `do` would refuse its files.
func ExplainDo(flags *setup.Flags) (*Exposure, error) {
	c, p, err := adhoc.Describe(flags)
	if err != nil {
		return nil, err
	}
	return exposure.Explain(exposure.Sandbox{Guest: c.Guest, Files: c.Files, Policy: p}), nil
}
