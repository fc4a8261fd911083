package source

import (
	"context"
	"io/fs"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/source/store"
)

// Bundle is a bundle as it is stored. It stays compressed, and is parsed for each use.
type Bundle struct {
	Digest  string
	Archive store.Archive

	location string // for messages
}

// smallBytes is the size up to which a bundle is small, and how many bytes of small ones are
// parsed at once. Parsing takes up to a hundred times the size of the text. See docs/limits.md.
const smallBytes = 1 << 20

// Memory belongs to the process, so these do too. A semaphore serves in order,
// so small bundles have their own, and never wait behind a large one.
var (
	smallBundles = semaphore.NewWeighted(smallBytes)
	largeBundles = semaphore.NewWeighted(1)
)

// Parse waits until there is room in memory, and reads the bundle. What would
// refuse only a new release is left for its rendering.
//
// Other bundles wait until done is called. Call it after rendering, and before
// a pull or another Parse. It may be called more than once.
func (b *Bundle) Parse(ctx context.Context) (_ *bundle.Bundle, done func(), _ error) {
	files, err := b.Archive.Files()
	if err != nil {
		return nil, nil, b.invalid(err)
	}
	weight, err := sizeOf(files)
	if err != nil {
		return nil, nil, b.invalid(err)
	}
	room := smallBundles
	if weight > smallBytes {
		room, weight = largeBundles, 1
	}
	if err := room.Acquire(ctx, weight); err != nil {
		return nil, nil, err
	}
	done = sync.OnceFunc(func() { room.Release(weight) })
	var parsed *bundle.Bundle
	defer func() {
		if parsed == nil { // also after a panic, which the controller survives
			done()
		}
	}()
	if parsed, err = bundle.LoadLenient(files); err != nil {
		return nil, done, b.invalid(err)
	}
	return parsed, done, nil
}

func (b *Bundle) invalid(err error) error {
	return fault.Permanent(v1alpha1.ReasonInvalidBundle, "%s cannot be installed: %v", b.location, err)
}

func sizeOf(files fs.FS) (size int64, _ error) {
	err := fs.WalkDir(files, ".", func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Size()
		}
		return err
	})
	return size, err
}
