package controllers

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// probes answers the kubelet for as long as Run runs. The manager's own server
// would be down while Run waits for the cluster, and the kubelet would kill the pod.
//
// It is also a runnable of each manager, which starts it once the caches are filled.
type probes struct{ managers atomic.Int32 }

func (p *probes) NeedLeaderElection() bool { return false }

func (p *probes) Start(ctx context.Context) error {
	p.managers.Add(1)
	defer p.managers.Add(-1)
	<-ctx.Done()
	return nil
}

// serve listens on address until stop is called.
func (p *probes) serve(ctx context.Context, address string) (stop func(), _ error) {
	if address == "" || address == "0" {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serving health probes: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "ok") })
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if p.managers.Load() == 0 {
			http.Error(w, "the cluster has not been read yet; see the log", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprint(w, "ok")
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // If it fails, so do the probes.
	return func() { _ = server.Close() }, nil
}
