package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/test/controlplane"
)

const (
	homeNamespace = "waybill-system"
	accountName   = "waybill"
	// senders is how many requests the benchmark has in flight when it sends many.
	senders = 16
)

// cluster is a new API server with the stand-in, for one measurement or a few that belong together.
type cluster struct {
	binary, dir string
	admin       client.Client
	// account is the ServiceAccount of both the controller and the floor, so that
	// authorization, priority and fairness, and auditing cost them the same.
	account    *rest.Config
	audit      auditLog
	seen       *stateWatcher
	controller *controller
}

// onCluster runs measure on a cluster of its own. No controller runs there yet.
func (b *bench) onCluster(ctx context.Context, measure func(*cluster) error) (err error) {
	c := &cluster{binary: b.binary}
	if c.dir, err = os.MkdirTemp(b.dir, "cluster-"); err != nil {
		return err
	}
	defer os.RemoveAll(c.dir)
	c.audit.path = filepath.Join(c.dir, "audit.log")
	flags, err := c.audit.serverFlags()
	if err != nil {
		return err
	}
	plane, err := controlplane.Start(ctx, controlplane.Options{StandIn: true, APIServerFlags: flags})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, plane.Stop()) }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := c.connect(ctx, plane); err != nil {
		return err
	}
	err = measure(c)
	if c.controller == nil {
		return err
	}
	c.controller.Kill()
	if err != nil {
		return fmt.Errorf("%w\nThe controller's log ends:\n%s", err, c.controller.Tail())
	}
	return nil
}

func (c *cluster) connect(ctx context.Context, plane *controlplane.ControlPlane) (err error) {
	c.admin = plane.Client
	c.account = rest.CopyConfig(plane.Config)
	if c.account.BearerToken, err = c.createAccount(ctx); err != nil {
		return err
	}
	c.seen, err = watchStates(ctx, plane.Config, plane.Client.Scheme())
	return err
}

func (c *cluster) createAccount(ctx context.Context) (token string, err error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: homeNamespace, Name: accountName}}
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: accountName},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: homeNamespace, Name: accountName}},
	}
	for _, obj := range []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: homeNamespace}}, account, binding} {
		if err := c.admin.Create(ctx, obj); err != nil {
			return "", err
		}
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
	err = c.admin.SubResource("token").Create(ctx, account, request)
	return request.Status.Token, err
}

func (c *cluster) createNamespaces(ctx context.Context, names ...string) error {
	return each(names, func(name string) error {
		return c.admin.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	})
}

// each works on several items at a time, and returns the first error.
func each[T any](items []T, work func(T) error) error {
	var group errgroup.Group
	group.SetLimit(senders)
	for _, item := range items {
		group.Go(func() error { return work(item) })
	}
	return group.Wait()
}

// awaitIdle waits until the servers and the controller are idle, so that a sample
// does not pay for the one before: an API server works on after it has answered for a CRD.
func awaitIdle(ctx context.Context) error {
	const window, idle, patience = 200 * time.Millisecond, 20 * time.Millisecond, 30 * time.Second
	before, err := childrenCPU()
	for began := time.Now(); err == nil && time.Since(began) < patience; {
		if err := pause(ctx, window); err != nil {
			return err
		}
		var after time.Duration
		after, err = childrenCPU()
		if err == nil && after-before <= idle {
			return nil
		}
		before = after
	}
	if err == nil {
		note("going on, though the cluster is still busy after %s", patience)
	}
	return err
}

// childrenCPU is the CPU time used so far by the running processes that this one started.
func childrenCPU() (total time.Duration, err error) {
	all, err := procfs.AllProcs()
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && stat.PPID == os.Getpid() {
			total += cpuTime(stat)
		}
	}
	return total, err
}

func cpuTime(stat procfs.ProcStat) time.Duration {
	return time.Duration(stat.CPUTime() * float64(time.Second)).Round(time.Millisecond)
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
