package crds_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/test/controlplane"
)

// fill creates the resources w000, w001 and so on, in v1.
func (w *widgets) fill(n int, spec string) {
	w.t.Helper()
	for i := range n {
		w.put("v1", fmt.Sprintf("w%03d", i), spec)
	}
}

// awaitingMigration gives w a CRD that stores v2, with n resources still stored in v1.
func (w *widgets) awaitingMigration(n int) *widgets {
	w.apply(w.crd("v1: " + size))
	w.fill(n, "{size: 1}")
	w.apply(w.crd("v1: "+size, "v2 stored: "+size))
	return w
}

// migrateAtMost calls Migrate, and cancels it in place of patch number limit+1.
// It returns the names that were patched.
func (w *widgets) migrateAtMost(limit int) (patched []string, err error) {
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	w.intercept = func(r *http.Request) error {
		if r.Method != http.MethodPatch {
			return nil
		}
		if len(patched) == limit {
			cancel()
			return ctx.Err()
		}
		patched = append(patched, path.Base(r.URL.Path))
		return nil
	}
	err = w.Migrate(ctx, w.name)
	return patched, err
}

func TestLostRepliesStopNothing(t *testing.T) {
	w := newWidgets(t)
	w.apply(w.crd("v1: " + sizeAndColour))
	w.fill(30, "{size: 1}")
	w.apply(w.crd("v1: "+sizeAndColour, "v2 stored: "+size))
	replies := 0
	w.onReply = func(reply *http.Response) error {
		replies++
		switch replies % 4 {
		case 0:
			return errors.New("the reply is lost")
		case 1:
			reply.StatusCode = http.StatusBadGateway
			reply.Header.Set("Content-Type", "text/plain")
		}
		return nil
	}
	wanted := w.crd("v2: " + size)
	// Where the reply to its own edit of the CRD is lost, Write takes the edit for another's.
	if err := w.writeUnchecked(wanted); err != nil {
		require.ErrorIs(t, err, fault.ErrConflict)
	}
	w.upgrade(wanted)
	w.requireSpec("v2", "w029", "{size: 1}")

	remaining, err := w.Purge(t.Context(), w.name, confirmed)
	require.NoError(t, err)
	require.Zero(t, remaining.Count)
}

func TestMigrateGoesOnFromWhereItWasCancelled(t *testing.T) {
	w := newWidgets(t).awaitingMigration(25)
	var all []string
	for range 3 {
		patched, err := w.migrateAtMost(7)
		require.ErrorIs(t, err, context.Canceled)
		all = append(all, patched...)
	}
	patched, err := w.migrateAtMost(7)
	require.NoError(t, err)
	all = append(all, patched...)
	require.Len(t, all, 25)
	require.IsIncreasing(t, all)
	require.Equal(t, []string{"v2"}, w.live().Status.StoredVersions)
}

func TestMigrateStartsOverWhereItsProgressNoLongerHolds(t *testing.T) {
	for name, outdate := range map[string]func(*widgets){
		"the storage version changed and changed back": func(w *widgets) {
			w.apply(w.crd("v1 stored: "+size, "v2: "+size))
			w.apply(w.crd("v1: "+size, "v2 stored: "+size))
		},
		"the CRD was created anew": func(w *widgets) {
			definitions := w.extensions.ApiextensionsV1().CustomResourceDefinitions()
			require.NoError(w.t, definitions.Delete(w.t.Context(), w.name, metav1.DeleteOptions{}))
			require.Eventually(w.t, func() bool {
				_, err := definitions.Get(w.t.Context(), w.name, metav1.GetOptions{})
				return err != nil
			}, patience, tick)
			w.awaitingMigration(12)
		},
		"the list token expired": func(w *widgets) {
			w.onReply = func(reply *http.Response) error {
				if reply.Request.URL.Query().Get("continue") != "" {
					w.onReply = nil
					reply.Body.Close()
					reply.StatusCode = http.StatusGone
					reply.Body = io.NopCloser(strings.NewReader(`{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}`))
				}
				return nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWidgets(t).awaitingMigration(12)
			_, err := w.migrateAtMost(5)
			require.ErrorIs(t, err, context.Canceled)
			outdate(w)
			patched, err := w.migrateAtMost(12)
			require.NoError(t, err)
			require.Len(t, patched, 12)
		})
	}
}

func TestMigrateStartsOverAfterEtcdIsRestored(t *testing.T) {
	t.Parallel()
	plane, err := controlplane.Start(t.Context(), controlplane.Options{NoCRDs: true})
	require.NoError(t, err)
	defer func() { require.NoError(t, plane.Stop()) }()
	w := widgetsOn(t, plane.Config).awaitingMigration(8)
	snapshot, err := plane.SnapshotEtcd(t.Context())
	require.NoError(t, err)
	_, err = w.migrateAtMost(5)
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, plane.RestoreEtcd(t.Context(), snapshot))

	_, err = w.migrateAtMost(8)
	require.ErrorIs(t, err, fault.ErrConflict)
	patched, err := w.migrateAtMost(8)
	require.NoError(t, err)
	require.Len(t, patched, 8)
}

func TestWriteDoesNotReplaceACRDThatChangedMeanwhile(t *testing.T) {
	w := newWidgets(t)
	w.apply(w.crd("v1: "+size, "v2 stored: "+size))
	w.put("v1", "a", "{size: 1}")
	w.intercept = func(r *http.Request) error {
		if r.Method == http.MethodPatch {
			w.apply(w.crd("v1: "+sizeAndColour, "v2 stored: "+sizeAndColour))
		}
		return nil
	}
	err := w.Write(t.Context(), w.crd("v2: "+size), v1alpha1.Enforce, func(string) error { return errors.New("the older CRD was applied") })
	require.ErrorIs(t, err, fault.ErrConflict)
}

func TestPurgeStopsWithItsContext(t *testing.T) {
	w := newWidgets(t)
	w.apply(w.crd("v1: " + size))
	w.fill(5, "{}")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w.onReply = func(reply *http.Response) error {
		if reply.Request.Method == http.MethodDelete {
			cancel()
		}
		return nil
	}
	_, err := w.Purge(ctx, w.name, confirmed)
	require.ErrorIs(t, err, context.Canceled)
	left, err := w.at("v1").List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.Len(t, left.Items, 4)
}

func TestPurgeDeletesOnlyWhatItListed(t *testing.T) {
	errCalledOff := errors.New("called off")
	for name, c := range map[string]struct {
		recreate, callOff bool
		want              error
	}{
		"edited":                       {},
		"edited after the purge's end": {callOff: true, want: errCalledOff},
		"created anew":                 {recreate: true, want: fault.ErrConflict},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWidgets(t)
			w.apply(w.crd("v1: " + size))
			w.put("v1", "a", "{size: 1}")
			var confirmation error
			w.intercept = func(r *http.Request) error {
				if r.Method != http.MethodDelete {
					return nil
				}
				w.intercept = nil
				if c.recreate {
					require.NoError(t, w.at("v1").Delete(t.Context(), "a", metav1.DeleteOptions{}))
				}
				if c.callOff {
					confirmation = errCalledOff
				}
				w.put("v1", "a", "{size: 2}")
				return nil
			}
			_, err := w.Purge(t.Context(), w.name, func(context.Context) error { return confirmation })
			require.ErrorIs(t, err, c.want)
			if c.want != nil {
				w.requireSpec("v1", "a", "{size: 2}")
			}
		})
	}
}

func TestWaitFollowsOneWatch(t *testing.T) {
	for name, c := range map[string]struct {
		released int
		create   bool
	}{
		"all go":            {released: 5},
		"some go":           {released: 2},
		"a new one appears": {create: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWidgets(t)
			w.apply(w.crd("v1: " + size))
			w.fill(5, "{}")
			setFinalizers := func(n int, finalizers string) {
				for i := range n {
					patch := []byte(`{"metadata": {"finalizers": ` + finalizers + `}}`)
					_, err := w.at("v1").Patch(t.Context(), fmt.Sprintf("w%03d", i), types.MergePatchType, patch, metav1.PatchOptions{})
					require.NoError(t, err)
				}
			}
			setFinalizers(5, `["example.com/a", "example.com/b"]`)
			remaining, err := w.Purge(t.Context(), w.name, confirmed)
			require.NoError(t, err)

			requests := 0
			w.intercept = func(*http.Request) error {
				requests++
				return nil
			}
			waited := make(chan error, 1)
			go func() { waited <- remaining.Wait(t.Context()) }()
			setFinalizers(5, `["example.com/b"]`)
			require.Empty(t, waited, "nothing has gone yet")
			setFinalizers(c.released, "null")
			if c.create {
				w.put("v1", "new", "{}")
			}
			require.NoError(t, <-waited)
			require.Equal(t, 1, requests)
		})
	}
}

// countingBody adds up what is read from a reply.
type countingBody struct {
	io.ReadCloser
	read *int
}

func (b countingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	*b.read += n
	return n, err
}

func TestPagesAreBoundedByBytes(t *testing.T) {
	w := newWidgets(t)
	w.apply(w.crd("v1: " + sizeAndColour))
	w.fill(12, "{colour: red}") // These lead to a page of many resources.
	for i := range 12 {
		w.put("v1", fmt.Sprint("x", i), "{colour: "+strings.Repeat("r", 500_000)+"}")
	}
	var sizes []*int
	w.onReply = func(reply *http.Response) error {
		body := countingBody{ReadCloser: reply.Body, read: new(0)}
		reply.Body = body
		sizes = append(sizes, body.read)
		return nil
	}
	requireRepliesUnder := func(limit int) {
		for _, read := range sizes {
			require.Less(t, *read, limit)
		}
		sizes = nil
	}

	findings, _ := w.check(w.crd("v1: " + size))
	require.Equal(t, []string{"spec.colour would be lost in v1 (in default/w000, default/w001, default/w002 and 21 more)"}, findings)
	requireRepliesUnder(3 << 20)

	w.apply(w.crd("v1: "+sizeAndColour, "v2 stored: "+sizeAndColour))
	require.NoError(t, w.Migrate(t.Context(), w.name))
	_, err := w.Purge(t.Context(), w.name, confirmed)
	require.NoError(t, err)
	requireRepliesUnder(100 << 10)
}
