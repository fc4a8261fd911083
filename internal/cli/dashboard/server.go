// Package dashboard serves a read-only view of a cluster's Operators and Catalogs
// to a browser on the same machine.
//
// Pages are rendered here, by html/template, so text from a catalog is escaped in
// one place. The script only hears that something changed, and fetches the page again.
package dashboard

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/waybill-dev/waybill/internal/cli/cluster"
	"github.com/waybill-dev/waybill/internal/source"
)

//go:embed assets templates
var files embed.FS

// updateInterval is the least time between two updates of a page, however busy the cluster is.
const updateInterval = 250 * time.Millisecond

// Dashboard is an http.Handler.
type Dashboard struct {
	server   string // the API server's URL
	watch    *cluster.Watch
	catalogs *catalogCache
	routes   *http.ServeMux
}

// New follows the cluster until ctx ends. It fails if Operators cannot be read at
// first. Any later failure, and that of any other kind, is shown on the pages.
func New(ctx context.Context, c *cluster.Client, loader *source.Loader) (*Dashboard, error) {
	d := &Dashboard{
		server:   c.Server,
		watch:    c.Watch(ctx, cluster.Scope{BundleDeployments: true, Catalogs: true, Events: true}),
		catalogs: newCatalogCache(ctx, loader),
		routes:   http.NewServeMux(),
	}
	if err := d.watch.Snapshot().Operators.Err; err != nil {
		return nil, err
	}
	d.routes.HandleFunc("GET /{$}", d.overviewPage)
	d.routes.HandleFunc("GET /operators/{name}", d.operatorPage)
	d.routes.HandleFunc("GET /api/operators", d.operatorsJSON)
	d.routes.HandleFunc("GET /api/operators/{name}", d.operatorJSON)
	d.routes.HandleFunc("GET /api/catalogs", d.catalogsJSON)
	d.routes.HandleFunc("GET /changes", d.changes)
	d.routes.Handle("GET /assets/{file}", http.FileServerFS(files))
	return d, nil
}

// Listen opens address, which must be a loopback one: the pages show whatever the
// kubeconfig may read to whoever can connect.
func Listen(address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("%q is not HOST:PORT, such as 127.0.0.1:8480", address)
	}
	if !isLoopback(host) {
		return nil, fmt.Errorf("%q is not a loopback address, and the dashboard has no login: "+
			"listen on 127.0.0.1, and reach it from elsewhere through ssh -L", address)
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("%w; port 0 takes any free one", err)
	}
	return listener, nil
}

// Serve answers on listener until ctx ends.
func (d *Dashboard) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{Handler: d, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A web site can point its own name at 127.0.0.1, but then sends that name.
	// The port is not checked, so that a forwarded one works.
	if !isLoopback((&url.URL{Host: r.Host}).Hostname()) {
		http.Error(w, "The dashboard answers only as localhost or a loopback address.", http.StatusForbidden)
		return
	}
	header := w.Header()
	header.Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	d.routes.ServeHTTP(w, r)
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

// changes is a stream of server-sent events: one at once, since the page may be
// older than the connection, and one after each change.
func (d *Dashboard) changes(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	pace := time.NewTicker(updateInterval)
	defer pace.Stop()
	for {
		objects, catalogs := d.watch.Snapshot().Outdated, d.catalogs.outdated()
		fmt.Fprint(w, "retry: 1000\ndata: changed\n\n")
		if err := http.NewResponseController(w).Flush(); err != nil {
			return
		}
		select {
		case <-objects:
		case <-catalogs:
		case <-r.Context().Done():
			return
		}
		<-pace.C
	}
}
