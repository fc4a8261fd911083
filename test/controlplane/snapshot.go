package controlplane

import (
	"context"
	"os"
	"path/filepath"
)

// Snapshot is a copy of etcd's data. It lasts until the control plane stops.
type Snapshot struct {
	dir string
}

// SnapshotEtcd stops etcd, copies its data and starts it again. The API server
// keeps running.
func (c *ControlPlane) SnapshotEtcd(ctx context.Context) (Snapshot, error) {
	dir, err := os.MkdirTemp(c.dir, "snapshot-")
	if err != nil {
		return Snapshot{}, err
	}
	err = c.whileEtcdIsStopped(ctx, func(data string) error {
		return os.CopyFS(dir, os.DirFS(data))
	})
	return Snapshot{dir: dir}, err
}

// RestoreEtcd stops etcd, puts a snapshot's data back and starts it again at the
// same address. Resource versions go back with it.
//
// The API server keeps running, so its watch cache holds what was written after
// the snapshot. To clear that, as an administrator would, call RestartAPIServer.
func (c *ControlPlane) RestoreEtcd(ctx context.Context, snapshot Snapshot) error {
	return c.whileEtcdIsStopped(ctx, func(data string) error {
		if err := os.RemoveAll(data); err != nil {
			return err
		}
		return os.CopyFS(data, os.DirFS(snapshot.dir))
	})
}

// whileEtcdIsStopped calls do with etcd's data folder, and returns once the API
// server reaches etcd again.
func (c *ControlPlane) whileEtcdIsStopped(ctx context.Context, do func(data string) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	c.etcd.Kill()
	if err := do(filepath.Join(c.dir, etcdDataDir)); err != nil {
		return err
	}
	if err := c.startEtcd(ctx); err != nil {
		return err
	}
	return c.awaitAPIServer(ctx)
}
