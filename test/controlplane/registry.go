package controlplane

import (
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/registry"
)

// Registry is an OCI registry that keeps its content in memory, and serves plain
// HTTP on loopback.
type Registry struct {
	// Host is its address, as it stands at the start of an image reference.
	Host string

	server *http.Server
	// images serves the content, and handler is that with Intercept's wrapper around it.
	images  http.Handler
	handler atomic.Pointer[http.Handler]
}

// StartRegistry starts an empty registry, for a test that needs no cluster. It passes wrap to Intercept.
func StartRegistry(wrap func(http.Handler) http.Handler) (*Registry, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	silent := log.New(io.Discard, "", 0)
	r := &Registry{Host: listener.Addr().String(), images: registry.New(registry.Logger(silent))}
	r.Intercept(wrap)
	r.server = &http.Server{ErrorLog: silent, Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		(*r.handler.Load()).ServeHTTP(w, request)
	})}
	go func() { _ = r.server.Serve(listener) }() // returns when Stop closes it
	return r, nil
}

// Intercept puts wrap around the registry's handler, to count requests, ask for
// credentials or inject faults. It replaces the previous one, and nil removes that.
func (r *Registry) Intercept(wrap func(http.Handler) http.Handler) {
	handler := r.images
	if wrap != nil {
		handler = wrap(handler)
	}
	r.handler.Store(&handler)
}

// Stop closes the registry and all its connections.
func (r *Registry) Stop() {
	_ = r.server.Close() // nothing is lost if the listener is closed already
}
