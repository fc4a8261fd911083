package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// The versions name the folders of the cache. Those that are built from source
// equal the ones in hack/etcd/go.mod and hack/kubernetes/go.mod.
const (
	etcdVersion   = "v3.7.5"
	sourceVersion = "v1.37.2"
	condaVersion  = "1.34.3"
)

// Binaries says where the programs of a control plane are.
type Binaries struct {
	// Etcd is the path of etcd.
	Etcd string
	// Dir holds kube-apiserver and kubectl. From conda-forge, it also holds the
	// controller manager, the scheduler, the kubelet and kube-proxy.
	Dir string
}

// Path returns the path of a program in Dir, and whether it is there.
func (b Binaries) Path(name string) (string, bool) {
	path := filepath.Join(b.Dir, name)
	return path, exists(path)
}

// FindBinaries returns the programs in $KUBEBUILDER_ASSETS if that is set. Else
// it gets them, once, into the user's cache folder: from conda-forge where
// micromamba is installed, or by building them from Go modules, which
// WAYBILL_CONTROL_PLANE=source forces. It tells progress of anything slow.
func FindBinaries(ctx context.Context, progress io.Writer) (Binaries, error) {
	from := os.Getenv("WAYBILL_CONTROL_PLANE")
	if from != "" && from != "source" {
		return Binaries{}, fmt.Errorf("WAYBILL_CONTROL_PLANE is %q: set it to source, or unset it", from)
	}
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" && from == "" {
		return givenBinaries(assets)
	}
	c, err := openBinaryCache(progress)
	if err != nil {
		return Binaries{}, err
	}
	dir, err := c.kubernetes(ctx, from == "source")
	if err != nil {
		return Binaries{}, err
	}
	// conda-forge's etcd is too old for streaming lists.
	etcd, err := c.get(ctx, etcdFromSource)
	if err != nil {
		return Binaries{}, err
	}
	return Binaries{Etcd: filepath.Join(etcd, "etcd"), Dir: dir}, nil
}

func givenBinaries(dir string) (Binaries, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Binaries{}, err
	}
	b := Binaries{Dir: dir, Etcd: filepath.Join(dir, "etcd")}
	for _, name := range []string{"etcd", "kube-apiserver", "kubectl"} {
		if _, ok := b.Path(name); !ok {
			return Binaries{}, fmt.Errorf("KUBEBUILDER_ASSETS names %s, which has no %s: put it there, or unset the variable", dir, name)
		}
	}
	return b, nil
}

// A recipe fills prefix/bin with programs.
type recipe struct {
	name    string
	doing   string
	command func(ctx context.Context, prefix string) (*exec.Cmd, error)
}

var (
	etcdFromSource = recipe{
		name:  "etcd-" + etcdVersion,
		doing: "Building etcd " + etcdVersion + " from Go modules (a minute or two)",
		command: func(ctx context.Context, prefix string) (*exec.Cmd, error) {
			return goBuild(ctx, "etcd", "-o", filepath.Join(prefix, "bin", "etcd"), "go.etcd.io/etcd/server/v3")
		},
	}
	kubernetesFromSource = recipe{
		name:  "kubernetes-" + sourceVersion + "-source",
		doing: "Building kube-apiserver and kubectl " + sourceVersion + " from Go modules (about 12 CPU minutes; with micromamba installed this is a short download)",
		command: func(ctx context.Context, prefix string) (*exec.Cmd, error) {
			return goBuild(ctx, "kubernetes", "-ldflags", versionFlags(), "-o", filepath.Join(prefix, "bin")+"/",
				"k8s.io/kubernetes/cmd/kube-apiserver", "k8s.io/kubernetes/cmd/kubectl")
		},
	}
	kubernetesFromConda = recipe{
		name:  "kubernetes-v" + condaVersion + "-conda",
		doing: "Downloading Kubernetes " + condaVersion + " from conda-forge (usually under a minute)",
		command: func(ctx context.Context, prefix string) (*exec.Cmd, error) {
			return exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
				"--override-channels", "--channel", "conda-forge",
				"kubernetes-server="+condaVersion, "kubernetes-client="+condaVersion, "kubernetes-node="+condaVersion), nil
		},
	}
)

// versionFlags keep the programs from calling themselves v0.0.0-master.
func versionFlags() string {
	parts := strings.Split(strings.TrimPrefix(sourceVersion, "v"), ".")
	flags := "-s -w"
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		flags += fmt.Sprintf(" -X %[1]s.gitVersion=%[2]s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s", pkg, sourceVersion, parts[0], parts[1])
	}
	return flags
}

// goBuild builds in one of the tool modules under hack.
func goBuild(ctx context.Context, module string, args ...string) (*exec.Cmd, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/waybill-dev/waybill").Output()
	if err != nil {
		return nil, fmt.Errorf("finding Waybill's source, which needs go and a working directory inside the clone: %w", err)
	}
	cmd := exec.CommandContext(ctx, "go", append([]string{"build", "-buildvcs=false"}, args...)...)
	cmd.Dir = filepath.Join(strings.TrimSpace(string(root)), "hack", module)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	return cmd, nil
}

type binaryCache struct {
	dir      string
	progress io.Writer
}

func openBinaryCache(progress io.Writer) (binaryCache, error) {
	userCache, err := os.UserCacheDir()
	if err != nil {
		return binaryCache{}, fmt.Errorf("finding a folder to keep the tests' programs in: %w", err)
	}
	return binaryCache{dir: filepath.Join(userCache, "waybill-dev"), progress: progress}, nil
}

// BuildOnce returns the folder of programs that is kept under name, beside the
// control plane's. If there is none yet, it runs what command returns, which
// must fill prefix/bin.
func BuildOnce(ctx context.Context, name string, command func(ctx context.Context, prefix string) (*exec.Cmd, error)) (string, error) {
	c, err := openBinaryCache(os.Stderr)
	if err != nil {
		return "", err
	}
	return c.get(ctx, recipe{name: name, doing: "Building " + name, command: command})
}

func (c binaryCache) bin(r recipe) string { return filepath.Join(c.dir, r.name, "bin") }

func (c binaryCache) kubernetes(ctx context.Context, forceSource bool) (string, error) {
	_, noMicromamba := exec.LookPath("micromamba")
	if !forceSource && (noMicromamba == nil || exists(c.bin(kubernetesFromConda))) {
		dir, err := c.get(ctx, kubernetesFromConda)
		if err == nil || ctx.Err() != nil {
			return dir, err
		}
		fmt.Fprintf(c.progress, "%v\nTurning to Go modules. WAYBILL_CONTROL_PLANE=source skips the attempt above.\n", err)
	}
	return c.get(ctx, kubernetesFromSource)
}

// get returns the folder of r's programs. Test packages run in parallel, so one
// makes it under a lock, and it appears whole or not at all.
func (c binaryCache) get(ctx context.Context, r recipe) (string, error) {
	if exists(c.bin(r)) {
		return c.bin(r), nil
	}
	if err := os.MkdirAll(c.dir, 0o755); err != nil {
		return "", err
	}
	fmt.Fprintf(c.progress, "%s. This happens once; the result is kept in %s.\n", r.doing, c.dir)
	prefix := filepath.Join(c.dir, r.name)
	unlock, err := lockedfile.MutexAt(prefix + ".lock").Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	if exists(c.bin(r)) {
		return c.bin(r), nil
	}

	partial := prefix + ".partial"
	if err := errors.Join(os.RemoveAll(partial), os.RemoveAll(prefix)); err != nil {
		return "", err
	}
	cmd, err := r.command(ctx, partial)
	if err != nil {
		return "", err
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("getting %s: %w\n%s", r.name, err, output)
	}
	return c.bin(r), os.Rename(partial, prefix)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
