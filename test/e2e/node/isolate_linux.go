package node

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	nodeName     = "node"
	nodeIP       = "10.88.0.1"
	bridge       = "cni0"
	podRange     = "10.88.0.0/24"
	serviceRange = "10.96.0.0/24"
	apiServiceIP = "10.96.0.1"
)

// kubeletSysctls hold for the whole host, and the kubelet writes them unless it
// finds these values. So it is shown files that have them.
var kubeletSysctls = map[string]string{
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/keys/root_maxbytes": "25000000",
}

// mounts makes one mount after another, until the first error.
type mounts struct {
	dir string // holds what stands in for the host's files
	err error
}

func (m *mounts) mount(source, target, kind string, flags uintptr, options string) {
	if m.err != nil {
		return
	}
	if err := syscall.Mount(source, target, kind, flags, options); err != nil {
		m.err = fmt.Errorf("mounting %s: %w", target, err)
	}
}

func (m *mounts) mkdir(path string) {
	if m.err == nil {
		m.err = os.MkdirAll(path, 0o755)
	}
}

func (m *mounts) replaceFolder(path string) {
	own := filepath.Join(m.dir, path)
	m.mkdir(own)
	m.mount(own, path, "", syscall.MS_BIND, "")
}

func (m *mounts) replaceFile(path, content string) {
	own := filepath.Join(m.dir, path)
	m.mkdir(filepath.Dir(own))
	if m.err == nil {
		m.err = os.WriteFile(own, []byte(content+"\n"), 0o644)
	}
	m.mount(own, path, "", syscall.MS_BIND, "")
}

// isolateFiles hides from the node whatever it would write to on the host.
func isolateFiles(dir string) error {
	m := &mounts{dir: filepath.Join(dir, "root")}
	m.mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, "")
	m.mount("proc", "/proc", "proc", 0, "")
	m.mount("sysfs", "/sys", "sysfs", syscall.MS_RDONLY, "")
	m.mount("tmpfs", cgroupRoot, "tmpfs", 0, "mode=755")
	all, err := hierarchies()
	if err != nil {
		return err
	}
	for _, h := range all {
		// The kubelet looks for "cpu" where the hierarchy is "cpu,cpuacct".
		for name := range strings.SplitSeq(filepath.Base(h.mountPoint()), ",") {
			m.mkdir(filepath.Join(cgroupRoot, name))
			m.mount("cgroup", filepath.Join(cgroupRoot, name), "cgroup", 0, h.controllers)
		}
	}
	for _, path := range []string{"/proc/sys/vm", "/proc/sys/kernel", "/proc/sys/fs"} {
		m.mount(path, path, "", syscall.MS_BIND, "")
		m.mount("", path, "", syscall.MS_BIND|syscall.MS_REMOUNT|syscall.MS_RDONLY, "")
	}
	for name, value := range kubeletSysctls {
		m.replaceFile("/proc/sys/"+name, value)
	}
	m.replaceFile("/etc/hosts", "127.0.0.1 localhost\n"+nodeIP+" "+nodeName)
	m.replaceFile("/etc/resolv.conf", "")
	m.replaceFolder("/var/lib")
	m.replaceFolder("/var/log")
	m.mount("tmpfs", "/run", "tmpfs", 0, "mode=755")
	// Shared among the node's containers only: the tie to the host was cut above.
	m.mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED, "")
	return m.err
}

// buildNetwork makes the bridge that pods attach to. There is no route out.
func buildNetwork(ctx context.Context) error {
	if err := syscall.Sethostname([]byte(nodeName)); err != nil {
		return err
	}
	for _, command := range []string{
		"link set lo up",
		// Without an address of its own, a bridge borrows one from a pod, and changes it as pods go.
		"link add " + bridge + " address 02:00:00:00:00:01 type bridge",
		"address add " + nodeIP + "/24 dev " + bridge,
		"link set " + bridge + " up",
		"route add " + serviceRange + " dev " + bridge,
	} {
		if err := run(ctx, "ip", strings.Fields(command)...); err != nil {
			return err
		}
	}
	for _, name := range []string{"ipv4/ip_forward", "bridge/bridge-nf-call-iptables"} {
		if err := os.WriteFile("/proc/sys/net/"+name, []byte("1"), 0); err != nil {
			return err
		}
	}
	return nil
}
