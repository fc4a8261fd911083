// Package certs issues and rotates the serving certificates of webhooks and
// aggregated APIs. It works on the data of a Secret and does no I/O.
//
// Each certificate has a CA of its own, whose key is never kept. A rotation
// has no moment at which a client mistrusts a server:
//
//  1. With a third of the lifetime left, the next certificate is staged beside
//     the serving one, and its CA joins ca.crt.
//  2. Once every client has had that ca.crt for a while, the staged
//     certificate becomes the serving one.
//  3. The old CA stays in ca.crt for as long as it is valid, since a pod may
//     never read its certificate again.
package certs

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// CAKey is the key of a Secret's data that holds the CAs which clients must trust.
const CAKey = "ca.crt"

// OLMCAKey holds the same, where operators that were written for OLM look for it.
const OLMCAKey = "olmCAKey"

// These keys exist only during a rotation.
const (
	nextCertKey     = "next.crt"
	nextKeyKey      = "next.key"
	trustedSinceKey = "next.trusted-since"
)

// Uses reports whether a key of a Secret's data is one that Advance writes.
func Uses(key string) bool {
	switch key {
	case CAKey, OLMCAKey, corev1.TLSCertKey, corev1.TLSPrivateKeyKey, nextCertKey, nextKeyKey, trustedSinceKey:
		return true
	}
	return false
}

const (
	lifetime = 365 * 24 * time.Hour
	// settleTime lets every API server see a new CA bundle, and kubelets
	// deliver it to clients that mount the Secret.
	settleTime = 5 * time.Minute
	// maxOldCAs bounds ca.crt when something breaks the Secret again and again.
	maxOldCAs = 3
)

// State is what a certificate's Secret should hold.
type State struct {
	// Data is the whole of the Secret's data, with keys that others added.
	Data map[string][]byte
	// Trust and Serving are short hashes of ca.crt and tls.crt.
	Trust, Serving string
	// Due is when to call Advance again. It is always in the future.
	Due time.Time
	// Expiry is when the serving certificate ends.
	Expiry time.Time
}

// Advance returns the state that follows data at now, and leaves data as it is.
// It issues a certificate where data has none that works for dnsNames, and
// otherwise takes the step of a rotation that is due, if any. With no dnsNames,
// those of the certificate in data are kept. trusted says whether every client
// already has the ca.crt in data.
func Advance(data map[string][]byte, dnsNames []string, trusted bool, now time.Time) (State, error) {
	s := secret{data: map[string][]byte{}, names: dnsNames, now: now}
	maps.Copy(s.data, data)
	if len(s.names) == 0 {
		s.names = namesIn(data[corev1.TLSCertKey])
	}
	if len(s.names) == 0 {
		return State{}, errors.New("the Secret holds no certificate to take the DNS names from")
	}

	serving, due, err := s.advance(trusted)
	if err != nil {
		return State{}, err
	}
	if serving.end.Before(due) {
		due = serving.end
	}
	s.data[OLMCAKey] = s.data[CAKey]
	return State{
		Data:    s.data,
		Trust:   shortHash(s.data[CAKey]),
		Serving: shortHash(s.data[corev1.TLSCertKey]),
		Due:     due,
		Expiry:  serving.end,
	}, nil
}

// secret is a Secret's data while Advance changes it.
type secret struct {
	data  map[string][]byte
	names []string
	now   time.Time
}

// advance returns the validity of the certificate that serves afterwards, and
// when the next step is due.
func (s secret) advance(trusted bool) (validity, time.Time, error) {
	serving, works := s.verify(corev1.TLSCertKey, corev1.TLSPrivateKeyKey)
	next, staged := s.verify(nextCertKey, nextKeyKey)
	switch {
	case !works:
		// Clients are failing already, so there is nothing to wait for.
		if !staged {
			var err error
			if next, err = s.stage(newest(validCAs(s.data[CAKey], s.now), maxOldCAs)); err != nil {
				return validity{}, time.Time{}, err
			}
		}
	case !staged && s.now.Before(serving.renewal()):
		return serving, serving.renewal(), nil
	case !staged:
		_, err := s.stage(validCAs(s.data[CAKey], s.now))
		return serving, s.now.Add(settleTime), err
	case !trusted:
		return serving, s.now.Add(settleTime), nil
	default:
		if settled := s.trustedSince().Add(settleTime); s.now.Before(settled) {
			return serving, settled, nil
		}
	}
	s.promote()
	if !s.now.Before(next.renewal()) {
		// It was staged so long ago that its own successor is due.
		return s.advance(false)
	}
	return next, next.renewal(), nil
}

func (s secret) verify(certKey, keyKey string) (validity, bool) {
	return verify(s.data[certKey], s.data[keyKey], s.data[CAKey], s.names, s.now)
}

// stage issues the next certificate, and makes ca.crt its CA and oldCAs.
func (s secret) stage(oldCAs [][]byte) (validity, error) {
	next, err := issue(s.names, s.now)
	if err != nil {
		return validity{}, err
	}
	s.data[CAKey] = encodeCertificates(append(oldCAs, next.ca)...)
	s.data[nextCertKey], s.data[nextKeyKey] = next.certPEM, next.keyPEM
	delete(s.data, trustedSinceKey)
	return next.validity, nil
}

// trustedSince returns when clients were first known to trust the staged
// certificate. If that is not on record, it is now.
func (s secret) trustedSince() time.Time {
	since, err := time.Parse(time.RFC3339, string(s.data[trustedSinceKey]))
	if err != nil || since.After(s.now.Add(settleTime)) {
		since = s.now.UTC().Truncate(time.Second)
		s.data[trustedSinceKey] = []byte(since.Format(time.RFC3339))
	}
	return since
}

func (s secret) promote() {
	s.data[corev1.TLSCertKey], s.data[corev1.TLSPrivateKeyKey] = s.data[nextCertKey], s.data[nextKeyKey]
	delete(s.data, nextCertKey)
	delete(s.data, nextKeyKey)
	delete(s.data, trustedSinceKey)
}

func newest(cas [][]byte, n int) [][]byte {
	return cas[max(0, len(cas)-n):]
}

func shortHash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}
