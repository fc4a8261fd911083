package faults

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/harness"
)

var packageName = regexp.MustCompile(`pkg-\d{4}`)

// A write is the nth request of its sort for one Operator. That names the same
// step in every run, though the controller sends some requests side by side.
type write struct {
	request string
	nth     int
}

// isWrite leaves out Events, which nothing depends on, and dry runs.
func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.Contains(r.URL.Path, "/events")
}

// bodyOf returns r's body, and leaves it to be read again.
func bodyOf(r *http.Request) []byte {
	if r.Body == nil {
		return nil
	}
	body, _ := io.ReadAll(r.Body) // A body that is cut short is for the server to refuse.
	_ = r.Body.Close()
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

// owners maps the hash by which the store names an owner to that owner.
var owners sync.Map

var ownerHash = regexp.MustCompile(`[0-9a-f]{24}`)

// packageOf returns the package that a request is for, or "".
func packageOf(r *http.Request) string {
	if pkg := packageName.FindString(r.URL.Path + string(bodyOf(r))); pkg != "" {
		owners.Store(fmt.Sprintf("%.12x", sha256.Sum256([]byte(pkg))), pkg)
		return pkg
	}
	for _, hash := range ownerHash.FindAllString(r.URL.Path+" "+r.URL.Query().Get("labelSelector"), -1) {
		if pkg, ok := owners.Load(hash); ok {
			return pkg.(string)
		}
	}
	return ""
}

// requestOf names what a request for a package does, in the same words for every package.
func requestOf(pkg string, r *http.Request) string {
	return r.Method + " " + hashOrTime.ReplaceAllString(strings.ReplaceAll(r.URL.Path, pkg, "PKG"), "*")
}

// A stop is where the controller dies for one Operator.
type stop struct {
	write
	// landed is set if the write is stored, and only its answer is lost.
	landed bool
}

func (s stop) String() string {
	when := "before"
	if s.landed {
		when = "after"
	}
	return fmt.Sprintf("stopped %s %s #%d", when, s.request, s.nth)
}

// A stopPool holds the stops of one stage. None belongs to an Operator in
// advance, because timing decides which writes are made for which: a stop goes
// to the first Operator that comes to it. In a fleet of size() Operators, a stop
// is left over only if one of them went through the whole stage without that write.
type stopPool struct {
	wanted func(stop) bool
	// planned are the wanted stops of the undisturbed run.
	planned []stop
	// spare is how many more may be taken at writes that the undisturbed run left out.
	spare int
	taken map[stop]bool
}

func newStopPool(undisturbed []write, wanted func(stop) bool) *stopPool {
	pool := &stopPool{wanted: wanted, taken: map[stop]bool{}}
	for _, w := range undisturbed {
		for _, s := range []stop{{w, false}, {w, true}} {
			if wanted(s) {
				pool.planned = append(pool.planned, s)
			}
		}
	}
	pool.spare = len(pool.planned) / 8
	return pool
}

// size is the most stops that an unused pool hands out.
func (p *stopPool) size() int { return len(p.planned) + p.spare }

// take hands out a stop at w, if one is left.
func (p *stopPool) take(w write) (stop, bool) {
	for _, s := range []stop{{w, true}, {w, false}} {
		planned := slices.Contains(p.planned, s)
		if p.taken[s] || !p.wanted(s) || !planned && p.spare == 0 {
			continue
		}
		if !planned {
			p.spare--
		}
		p.taken[s] = true
		return s, true
	}
	return stop{}, false
}

// left returns the planned stops that no Operator came to.
func (p *stopPool) left() []stop {
	return slices.DeleteFunc(slices.Clone(p.planned), func(s stop) bool { return p.taken[s] })
}

// A journal notes each Operator's writes. From an Operator's stop on it lets none
// of them through, so that one restart is a death at a different write for each.
type journal struct {
	t *testing.T

	mu     sync.Mutex
	pool   *stopPool
	writes map[string][]write
	stops  map[string]stop
	// sending is set while the write that an Operator stops after is under way.
	sending map[string]bool
}

// newJournal stops no Operator if pool is nil. It waits for the uninstalls that an
// earlier test has left under way, whose writes it could not place.
func newJournal(t *testing.T, pool *stopPool) *journal {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		for _, kind := range []string{"Operator", "BundleDeployment"} {
			list := &metav1.PartialObjectMetadataList{}
			list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind + "List"))
			if err := env.Client.List(ctx, list); err != nil {
				return err
			}
			for _, item := range list.Items {
				if item.DeletionTimestamp != nil && !packageName.MatchString(item.Name) {
					return fmt.Errorf("%s %s is still being deleted", kind, item.Name)
				}
			}
		}
		return nil
	})
	return &journal{t: t, pool: pool, writes: map[string][]write{}, stops: map[string]stop{}, sending: map[string]bool{}}
}

var errDead = errors.New("the controller is dead")

func (j *journal) transport(next http.RoundTripper) http.RoundTripper {
	return harness.RoundTripper(func(r *http.Request) (*http.Response, error) {
		if !isWrite(r) || strings.Contains(r.URL.Path, "/catalogs/") {
			return next.RoundTrip(r)
		}
		r = r.Clone(r.Context())
		pkg := packageOf(r)
		if pkg == "" {
			j.t.Errorf("%s %s is for no Operator, so no run stops at it", r.Method, r.URL)
		}
		send, dead := j.note(pkg, requestOf(pkg, r))
		if !dead {
			return next.RoundTrip(r)
		}
		if send {
			if response, err := next.RoundTrip(r); err == nil {
				_ = response.Body.Close()
			}
			j.mu.Lock()
			defer j.mu.Unlock()
			j.sending[pkg] = false
		}
		return nil, errDead
	})
}

// note says whether to send a write, and whether the controller is dead before its answer.
func (j *journal) note(pkg, request string) (send, dead bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if _, stopped := j.stops[pkg]; stopped {
		return false, true
	}
	w := write{request, 1}
	for slices.Contains(j.writes[pkg], w) {
		w.nth++
	}
	j.writes[pkg] = append(j.writes[pkg], w)
	if j.pool == nil {
		return true, false
	}
	at, stopped := j.pool.take(w)
	if !stopped {
		return true, false
	}
	j.stops[pkg] = at
	j.sending[pkg] = at.landed
	return at.landed, true
}

// stopOf returns where the controller has died for a package, if it has.
func (j *journal) stopOf(pkg string) (stop, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	at, stopped := j.stops[pkg]
	return at, stopped && !j.sending[pkg]
}

// take returns a package's writes so far, and counts anew.
func (j *journal) take(pkg string) []write {
	j.mu.Lock()
	defer j.mu.Unlock()
	defer delete(j.writes, pkg)
	return j.writes[pkg]
}

func TestStopsGoToWhoeverMakesTheWrite(t *testing.T) {
	const apply, progress, release = "PATCH /apply", "PUT /progress", "PATCH /release"
	for name, c := range map[string]struct {
		// slow is how many of the six Operators report progress. They come last.
		slow int
		left []stop
	}{
		"all report progress":     {slow: 6},
		"two report progress":     {slow: 2},
		"one reports progress":    {slow: 1, left: []stop{{write{progress, 1}, false}}},
		"nobody reports progress": {slow: 0, left: []stop{{write{progress, 1}, false}, {write{progress, 1}, true}}},
	} {
		t.Run(name, func(t *testing.T) {
			pool := newStopPool([]write{{apply, 1}, {progress, 1}, {release, 1}}, func(stop) bool { return true })
			j, size := newJournal(t, pool), pool.size()
			for i := range size {
				pkg := fmt.Sprint(i)
				j.note(pkg, apply)
				if i >= size-c.slow {
					j.note(pkg, progress)
				}
				j.note(pkg, release)
			}
			require.ElementsMatch(t, c.left, pool.left())
		})
	}
}
