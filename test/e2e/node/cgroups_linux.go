package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/waybill-dev/waybill/test/poll"
)

const cgroupRoot = "/sys/fs/cgroup"

// hierarchy is one tree of cgroup v1.
type hierarchy struct {
	controllers string // such as "cpu,cpuacct" or "name=systemd"
	current     string // this process's cgroup in it
}

func (h hierarchy) mountPoint() string {
	return filepath.Join(cgroupRoot, strings.TrimPrefix(h.controllers, "name="))
}

func hierarchies() ([]hierarchy, error) {
	table, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var all []hierarchy
	for line := range strings.Lines(string(table)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 && fields[1] != "" {
			all = append(all, hierarchy{controllers: fields[1], current: fields[2]})
		}
	}
	if !slices.ContainsFunc(all, func(h hierarchy) bool { return h.controllers == "memory" }) {
		return nil, errors.New("this machine has cgroup v2, and only v1 is supported")
	}
	return all, nil
}

// cgroups are the folders of a cgroup in every hierarchy.
type cgroups []string

// createCgroups makes children of this process's cgroups, so that its limits
// hold for the node too. It returns those that it made even with an error.
func createCgroups(name string) (cgroups, error) {
	all, err := hierarchies()
	if err != nil {
		return nil, err
	}
	var made cgroups
	for _, h := range all {
		parent := filepath.Join(h.mountPoint(), h.current)
		dir := filepath.Join(parent, name)
		if err := os.Mkdir(dir, 0o755); err != nil {
			return made, err
		}
		made = append(made, dir)
		// A new cpuset has no CPU and no memory.
		for _, setting := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(parent, setting)); err == nil {
				if err := os.WriteFile(filepath.Join(dir, setting), value, 0); err != nil {
					return made, err
				}
			}
		}
	}
	return made, nil
}

func (c cgroups) join() error {
	for _, dir := range c {
		if err := os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte("0"), 0); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes the cgroups and those below them. One stays busy for a moment
// after its last process has ended.
func (c cgroups) remove() error {
	err := poll.Until(context.Background(), 30*time.Second, func(context.Context) (err error) {
		for _, root := range c {
			err = errors.Join(err, removeDepthFirst(root))
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("removing the node's cgroups: %w", err)
	}
	return nil
}

func removeDepthFirst(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeDepthFirst(filepath.Join(dir, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	return os.Remove(dir)
}
