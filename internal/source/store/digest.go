package store

import (
	"crypto/sha256"
	"fmt"
)

// Digest names content that has no digest of its source's: a bundle that a catalog carries inline.
func (a Archive) Digest() string { return fmt.Sprintf("sha256:%x", sha256.Sum256(a)) }
