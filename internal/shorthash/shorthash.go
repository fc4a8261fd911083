// Package shorthash makes the hashes that status, annotations and names hold.
// They are stored, so the same bytes must give the same hash in every release.
package shorthash

import (
	"crypto/sha256"
	"encoding/hex"
)

// Of returns 16 hexadecimal digits.
func Of(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}
