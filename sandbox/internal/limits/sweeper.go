package limits

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/cgroup"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/child"
)

// SweeperName is what the host's ps shows for the process that runs SweeperMain.
const SweeperName = "redoubt-sweeper"

// A sweeper is a process that removes a group when its standard input ends. `do`
// keeps no record from which another command could, if it were killed.
type sweeper struct {
	process *child.Process
	input   *os.File
}

func startSweeper(g *cgroup.Group) (*sweeper, error) {
	output, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	s := &sweeper{input: input}
	if err = json.NewEncoder(input).Encode(g); err == nil {
		s.process, err = child.Start(child.Spec{Name: SweeperName, Files: []int{int(output.Fd())}, EndsByItself: true})
	}
	if err != nil {
		input.Close()
		return nil, fmt.Errorf("start the process that removes the cgroup: %w", err)
	}
	return s, nil
}

func (s *sweeper) finish() {
	s.input.Close()
	s.process.Wait()
}

// SweeperMain is the whole life of a sweeper.
func SweeperMain() error {
	text, err := io.ReadAll(os.Stdin)
	var g cgroup.Group
	if err == nil {
		err = json.Unmarshal(text, &g)
	}
	if err != nil {
		return err
	}
	// A group is busy until the host has freed its processes' memory.
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		if err := g.Destroy(); err == nil || time.Since(start) > time.Minute {
			return err
		}
	}
}
