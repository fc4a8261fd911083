package dashboard

import (
	"context"
	"net"
	"sync"
	"syscall"

	"k8s.io/client-go/rest"
)

// link is a network path to the API server that a test can cut.
type link struct {
	mu          sync.Mutex
	down        bool
	connections []net.Conn
}

func (l *link) to(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.down {
			return nil, syscall.ECONNREFUSED
		}
		connection, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			l.connections = append(l.connections, connection)
		}
		return connection, err
	}
	return config
}

func (l *link) set(up bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = !up
	if l.down {
		for _, connection := range l.connections {
			_ = connection.Close()
		}
	}
}
