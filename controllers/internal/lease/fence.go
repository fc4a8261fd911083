package lease

import (
	"io"
	"net/http"
)

// Fence returns a transport that sends a write only during the term. Reads always pass.
func (t *Term) Fence(next http.RoundTripper) http.RoundTripper { return fence{t, next} }

type fence struct {
	term *Term
	next http.RoundTripper
}

func (f fence) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet {
		return f.next.RoundTrip(r)
	}
	if err := f.term.Check(); err != nil {
		if r.Body != nil {
			_ = r.Body.Close() // A RoundTripper must, and the body is in memory.
		}
		return nil, err
	}
	if r.Body == nil || r.Body == http.NoBody {
		return f.next.RoundTrip(r)
	}
	fenced := r.Clone(r.Context())
	fenced.Body = fencedBody{r.Body, f.term}
	if r.GetBody != nil {
		fenced.GetBody = func() (io.ReadCloser, error) {
			body, err := r.GetBody()
			return fencedBody{body, f.term}, err
		}
	}
	return f.next.RoundTrip(fenced)
}

// fencedBody breaks off a request whose term ends while it waits for a connection, or is being sent.
type fencedBody struct {
	io.ReadCloser
	term *Term
}

func (b fencedBody) Read(p []byte) (int, error) {
	if err := b.term.Check(); err != nil {
		return 0, err
	}
	return b.ReadCloser.Read(p)
}
