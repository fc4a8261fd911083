package prepare

import (
	"context"

	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/source"
)

// A decoded value takes a hundred bytes and more. A manifest with more than
// manyValues is dense, and takes as much room as a huge bundle.
const manyValues = 500_000

// Held is a manifest between two reconciles. A dense one is kept encoded.
type Held struct {
	// manifest has no objects where encoded is set.
	manifest *rollout.Manifest
	encoded  []byte
}

// Hold takes the results of a function that returns a manifest.
func Hold(m *rollout.Manifest, err error) (*Held, error) {
	if err != nil || m.Values <= manyValues {
		return &Held{manifest: m}, err
	}
	encoded, err := m.Encode()
	return &Held{&rollout.Manifest{Owner: m.Owner, Release: m.Release, Stored: m.Stored}, encoded}, err
}

// Open returns the manifest. For a dense one, others and huge bundles wait until done is called.
func (h *Held) Open(ctx context.Context) (_ *rollout.Manifest, done func(), _ error) {
	if h.encoded == nil {
		return h.manifest, func() {}, nil
	}
	m, done, err := decode(ctx, h.manifest.Owner, h.encoded, source.ReserveHuge)
	if err != nil {
		return nil, nil, err
	}
	m.Release, m.Stored = h.manifest.Release, h.manifest.Stored
	return m, done, nil
}

// decode calls reserve for a dense manifest.
func decode(ctx context.Context, owner string, data []byte, reserve func(context.Context) (func(), error)) (_ *rollout.Manifest, done func(), _ error) {
	done = func() {}
	if rollout.CountValues(data) > manyValues {
		var err error
		if done, err = reserve(ctx); err != nil {
			return nil, nil, err
		}
	}
	m, err := rollout.DecodeManifest(owner, data)
	if err != nil {
		done()
	}
	return m, done, err
}
