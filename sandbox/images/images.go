// Package images is what `redoubt images` does. It is not an API.
package images

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/image"
)

// listingVersion is that of the JSON.
const listingVersion = 1

type listing struct {
	Version int      `json:"version"`
	Images  []listed `json:"images"`
}

type listed struct {
	ID         string       `json:"id"`
	Names      []listedName `json:"names"`
	Size       image.Size   `json:"size"`
	Unpacked   time.Time    `json:"unpacked,omitzero"`
	Used       time.Time    `json:"used,omitzero"`
	InUse      bool         `json:"in_use"`
	Unfinished bool         `json:"unfinished,omitempty"`
}

type listedName struct {
	Name   audit.Text `json:"name"`
	Digest string     `json:"digest,omitempty"`
}

// List prints the user's images, the last used first.
func List(out io.Writer, asJSON bool) error {
	all, err := image.List()
	if err != nil {
		return err
	} else if asJSON {
		return printJSON(out, all)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tID\tSIZE\tLAST USED")
	for _, info := range all {
		used := info.Used.Format("2006-01-02 15:04")
		if info.InUse {
			used = "in use"
		} else if info.Unfinished {
			used = "never"
		}
		for _, name := range names(info) {
			fmt.Fprintf(table, "%s\t%.12s\t%v\t%s\n", name, info.ID.Hex, info.Size, used)
		}
	}
	return table.Flush()
}

func printJSON(out io.Writer, all []image.Info) error {
	l := listing{listingVersion, []listed{}}
	for _, info := range all {
		item := listed{info.ID.String(), []listedName{}, info.Size, info.Unpacked, info.Used.UTC().Truncate(time.Second), info.InUse, info.Unfinished}
		for _, name := range info.Names {
			item.Names = append(item.Names, listedName{audit.TextOf(name.Reference), name.Digest})
		}
		l.Images = append(l.Images, item)
	}
	text, err := json.MarshalIndent(l, "", "  ")
	if err == nil {
		_, err = out.Write(append(escape.JSON(text), '\n'))
	}
	return err
}

// names has at least one.
func names(info image.Info) (all []string) {
	for _, name := range info.Names {
		all = append(all, escape.Line(name.Reference))
	}
	if info.Unfinished {
		return []string{"(unfinished)"}
	} else if len(all) == 0 {
		return []string{"(no name)"}
	}
	return all
}

func describe(info image.Info) string {
	return fmt.Sprintf("%.12s %s, %v", info.ID.Hex, names(info)[0], info.Size)
}

// Prune removes the images that nothing has used for some time, which may be 0.
func Prune(ctx context.Context, out io.Writer, unusedFor time.Duration) error {
	removed, inUse, err := image.Prune(ctx, unusedFor)
	for _, info := range removed {
		fmt.Fprintln(out, "removed", describe(info))
	}
	for _, info := range inUse {
		fmt.Fprintf(out, "kept %s: it is in use\n", describe(info))
	}
	if len(removed)+len(inUse) == 0 && err == nil {
		fmt.Fprintln(out, "nothing to remove")
	}
	return err
}

// Remove takes references and IDs, and goes on after a failure.
func Remove(ctx context.Context, out io.Writer, refs []string) (failures error) {
	for _, ref := range refs {
		switch info, gone, err := image.Remove(ctx, ref); {
		case err != nil:
			failures = errors.Join(failures, err)
		case gone:
			fmt.Fprintln(out, "removed", describe(info))
		default:
			fmt.Fprintf(out, "removed the name %s; %.12s has others\n", escape.Line(ref), info.ID.Hex)
		}
	}
	return failures
}
