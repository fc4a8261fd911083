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

	files    fs.FS  // of the archive
	size     int64  // of the files
	location string // for messages
}

// Parsing takes up to a hundred times the size of the text. These sizes are stated in docs/limits.md.
const (
	// smallBytes is the size up to which a bundle is small, and how many bytes of small ones are parsed at once.
	smallBytes = 1 << 20
	// hugeBytes is the size past which the rendered objects, too, are worth a bound.
	hugeBytes = 4 << 20
)

// Memory belongs to the process, so these do too. A semaphore serves in order,
// so small bundles have their own, and never wait behind a large one.
var (
	parsingSmall = semaphore.NewWeighted(smallBytes)
	parsingLarge = semaphore.NewWeighted(1)
	checkingHuge = semaphore.NewWeighted(1)
)

func acquire(ctx context.Context, room *semaphore.Weighted, weight int64) (done func(), _ error) {
	if err := room.Acquire(ctx, weight); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() { room.Release(weight) }), nil
}

// ReserveLarge waits for the room in memory that one large bundle takes. Do not call it again, nor Parse, before done.
func ReserveLarge(ctx context.Context) (done func(), _ error) { return acquire(ctx, parsingLarge, 1) }

// Reserve is called before Parse, by a caller that keeps the rendered objects while it checks them
// against the cluster. That may be slow, so only huge bundles wait for each other, until done is called.
func (b *Bundle) Reserve(ctx context.Context) (done func(), _ error) {
	if b.size <= hugeBytes {
		return func() {}, nil
	}
	return ReserveHuge(ctx)
}

// ReserveHuge waits for the room that the objects of one huge bundle take. Call it before ReserveLarge, if both are needed.
func ReserveHuge(ctx context.Context) (done func(), _ error) { return acquire(ctx, checkingHuge, 1) }

// Parse waits until there is room in memory, and reads the bundle. What would
// refuse only a new release is left for its rendering.
//
// Other bundles wait until done is called. Call it after rendering, and before
// a pull or another Parse. It may be called more than once.
func (b *Bundle) Parse(ctx context.Context) (_ *bundle.Bundle, done func(), err error) {
	if b.size <= smallBytes {
		done, err = acquire(ctx, parsingSmall, b.size)
	} else {
		done, err = ReserveLarge(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	var parsed *bundle.Bundle
	defer func() {
		if parsed == nil { // also after a panic, which the controller survives
			done()
		}
	}()
	if parsed, err = bundle.LoadLenient(b.files); err != nil {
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
