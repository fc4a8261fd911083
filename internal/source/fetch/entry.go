package fetch

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"os"
)

// A cache entry is one file:
//
//	the files' bytes | index, as JSON | offset of the index (8 bytes) | CRC-32 of all before (4 bytes)
//
// It is never synced to disk. What a crash leaves half written fails the checksum.
const (
	offsetSize   = 8
	checksumSize = 4
)

var errCorrupt = errors.New("the cache entry is corrupt")

type index struct {
	// Key ties the entry to its file name.
	Key  string `json:"key"`
	Root *node  `json:"root"`
	// LinksFollowed is not set in the entries of earlier releases.
	LinksFollowed bool `json:"linksFollowed,omitzero"`
}

// seal ends a draft's file, which makes it an entry.
func (d *draft) seal(key string) error {
	tail, err := json.Marshal(index{Key: key, Root: d.root, LinksFollowed: true})
	if err != nil {
		return diskFault(err)
	}
	tail = binary.BigEndian.AppendUint64(tail, uint64(d.size))
	tail = binary.BigEndian.AppendUint32(tail, crc32.Update(d.crc, crc32.IEEETable, tail))
	_, err = d.Write(tail)
	return err
}

// verifyEntry checks an entry against its checksum, and returns where its index lies.
func verifyEntry(file *os.File) (start, end int64, err error) {
	stat, err := file.Stat()
	if err != nil {
		return 0, 0, err
	}
	var trailer [offsetSize + checksumSize]byte
	end = stat.Size() - int64(len(trailer))
	if _, err := file.ReadAt(trailer[:], end); err != nil {
		return 0, 0, err
	}
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, end+offsetSize)); err != nil {
		return 0, 0, err
	}
	if sum.Sum32() != binary.BigEndian.Uint32(trailer[offsetSize:]) {
		return 0, 0, errCorrupt
	}
	return int64(binary.BigEndian.Uint64(trailer[:])), end, nil
}

// readEntry verifies all of an entry, and returns its files.
func readEntry(file *os.File, key string) (*tree, error) {
	start, end, err := verifyEntry(file)
	if err != nil {
		return nil, err
	}
	var decoded index
	if err := json.NewDecoder(io.NewSectionReader(file, start, end-start)).Decode(&decoded); err != nil {
		return nil, err
	}
	if decoded.Key != key || decoded.Root == nil {
		return nil, errCorrupt
	}
	return &tree{root: decoded.Root, data: file, skippedLinks: !decoded.LinksFollowed}, nil
}
