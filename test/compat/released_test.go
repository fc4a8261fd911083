// Package compat holds today's Waybill to the promises of the last release: its
// names keep working, and what it installed goes on undisturbed.
package compat

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/test/controlplane"
)

// releasedCommit is the last release.
const releasedCommit = "941c96476d6ed02cb7020968435943659602aa32"

const repository = "../.."

var errNoHistory = errors.New("git does not have the released commit " + releasedCommit + ": run the tests in a full clone")

// A binary is the path of a waybill program.
type binary string

// scratch holds today's binary, once a test has needed it.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "waybill-compat-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	_ = os.RemoveAll(scratch)
	os.Exit(code)
}

// released builds the last release, unless it is in the cache.
func released(t *testing.T) binary {
	t.Helper()
	dir, err := controlplane.BuildOnce(t.Context(), "waybill-"+releasedCommit, func(ctx context.Context, prefix string) (*exec.Cmd, error) {
		source := t.TempDir()
		if err := exportRelease(ctx, source); err != nil {
			return nil, err
		}
		return goBuild(ctx, source, filepath.Join(prefix, "bin", "waybill")), nil
	})
	if errors.Is(err, errNoHistory) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
	return binary(filepath.Join(dir, "waybill"))
}

// exportRelease writes the released commit's files to dir.
func exportRelease(ctx context.Context, dir string) error {
	var complaint strings.Builder
	git := exec.CommandContext(ctx, "git", "-C", repository, "archive", "--format=zip", releasedCommit)
	git.Stderr = &complaint
	archive, err := git.Output()
	if err != nil {
		return fmt.Errorf("%w (%w: %s)", errNoHistory, err, strings.TrimSpace(complaint.String()))
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return os.CopyFS(dir, files)
}

// today builds the working tree, once.
func today(t *testing.T) binary {
	t.Helper()
	path := filepath.Join(scratch, "waybill")
	if _, err := os.Stat(path); err != nil {
		output, err := goBuild(t.Context(), repository, path).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	return binary(path)
}

// goBuild gives the compiler no flag, so that it reuses the dependencies that go test has compiled.
func goBuild(ctx context.Context, source, output string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", output, "./cmd/waybill")
	cmd.Dir = source
	return cmd
}

// output runs a command that must succeed.
func (b binary) output(t *testing.T, args ...string) string {
	t.Helper()
	var complaint strings.Builder
	cmd := exec.CommandContext(t.Context(), string(b), args...)
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	require.NoError(t, err, "waybill %s: %s", strings.Join(args, " "), &complaint)
	return string(output)
}
