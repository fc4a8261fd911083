package fetch

import (
	"fmt"
	"io"
	"time"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// These figures are stated in docs/limits.md.
const (
	maxDocument   = 4 << 20 // a manifest or an image configuration
	maxLayers     = 128
	maxIndexDepth = 4
	maxRedirects  = 10
	maxLinks      = 50_000
	maxLinkHops   = 16
	maxPathLength = 1024
	maxNameLength = 255
	maxZstdWindow = 32 << 20

	connectTimeout = 10 * time.Second
	silenceTimeout = 30 * time.Second
	maxRetryAfter  = time.Hour
)

// kind is a bundle or a catalog, with the limits that it is held to.
type kind struct {
	name     string
	download int64 // one layer, or the body behind a URL
	unpacked int64 // all layers after decompression, skipped files included
	file     int64
	files    int // folders count too
	timeout  time.Duration
}

var (
	bundleKind = &kind{
		name: "bundle", download: 128 << 20, unpacked: 256 << 20, file: 32 << 20, files: 10_000, timeout: 5 * time.Minute,
	}
	catalogKind = &kind{
		name: "catalog", download: 1 << 30, unpacked: 2 << 30, file: 1 << 30, files: 100_000, timeout: 30 * time.Minute,
	}
)

func (k *kind) tooLarge(what string, limit int64) *fault.Error {
	return exceeded("%s is larger than %s, the limit for a %s; make the %[3]s smaller", what, formatSize(limit), k.name)
}

func exceeded(format string, args ...any) *fault.Error {
	return fault.Permanent(v1alpha1.ReasonLimitExceeded, format, args...)
}

func formatSize(bytes int64) string {
	if bytes >= 1<<30 {
		return fmt.Sprintf("%d GiB", bytes>>30)
	}
	return fmt.Sprintf("%d MiB", bytes>>20)
}

// budget is a number of bytes that may be read, and the error for reading more.
type budget struct {
	left     int64
	exceeded error
}

func (b *budget) spend(bytes int64) error {
	b.left -= bytes
	if b.left < 0 {
		return b.exceeded
	}
	return nil
}

// meter returns a reader that charges b for what is read from r.
func (b *budget) meter(r io.Reader) io.Reader { return &meteredReader{r, b} }

type meteredReader struct {
	io.Reader
	budget *budget
}

func (r *meteredReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if over := r.budget.spend(int64(n)); over != nil {
		return 0, over
	}
	return n, err
}
