package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

// clockSkew is how far a client's clock may be behind ours.
const clockSkew = time.Hour

// validity is the time in which a certificate and its CA are both valid.
type validity struct{ start, end time.Time }

// renewal is when a third of the validity is left.
func (v validity) renewal() time.Time {
	return v.end.Add(-v.end.Sub(v.start) / 3)
}

type issued struct {
	validity
	ca              []byte // DER
	certPEM, keyPEM []byte
}

// issue makes a CA, and signs one serving certificate with it.
func issue(names []string, now time.Time) (issued, error) {
	now = now.UTC().Truncate(time.Second)
	valid := validity{start: now.Add(-clockSkew), end: now.Add(lifetime)}
	ca, caKey, err := sign(&x509.Certificate{
		// Some TLS libraries try only the first CA of a name, so each has its own.
		Subject:               pkix.Name{CommonName: "Waybill CA " + rand.Text()},
		NotBefore:             valid.start,
		NotAfter:              valid.end,
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}, nil, nil)
	if err != nil {
		return issued{}, fmt.Errorf("making a CA: %w", err)
	}
	cert, key, err := sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "Waybill serving certificate"},
		DNSNames:              names,
		NotBefore:             valid.start,
		NotAfter:              valid.end,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}, ca, caKey)
	if err != nil {
		return issued{}, fmt.Errorf("making a certificate for %q: %w", names, err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return issued{}, fmt.Errorf("encoding a key: %w", err)
	}
	return issued{
		validity: valid,
		ca:       ca.Raw,
		certPEM:  encodeCertificates(cert.Raw),
		keyPEM:   pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}, nil
}

// sign makes a key and its certificate, which is self-signed if ca is nil.
func sign(template, ca *x509.Certificate, caKey *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if ca == nil {
		ca, caKey = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca, key.Public(), caKey)
	if err != nil {
		return nil, nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return cert, key, err
}

// verify reports whether a client that trusts caPEM accepts the pair under
// every one of names. The pair may come from another issuer.
func verify(certPEM, keyPEM, caPEM []byte, names []string, now time.Time) (validity, bool) {
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return validity{}, false
	}
	for _, name := range names {
		if pair.Leaf.VerifyHostname(name) != nil {
			return validity{}, false
		}
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	options.Roots.AppendCertsFromPEM(caPEM)
	options.Intermediates.AppendCertsFromPEM(certPEM)
	chains, err := pair.Leaf.Verify(options)
	if err != nil {
		return validity{}, false
	}
	valid := validity{start: pair.Leaf.NotBefore, end: pair.Leaf.NotAfter}
	for _, cert := range chains[0] {
		if cert.NotAfter.Before(valid.end) {
			valid.end = cert.NotAfter
		}
	}
	return valid, now.Before(valid.end)
}

// validCAs returns, as DER, the certificates of a bundle that have not expired.
func validCAs(bundle []byte, now time.Time) [][]byte {
	var valid [][]byte
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if ca, err := x509.ParseCertificate(block.Bytes); err == nil && !now.After(ca.NotAfter) {
			valid = append(valid, ca.Raw)
		}
	}
	return valid
}

func namesIn(certPEM []byte) []string {
	chain, err := certutil.ParseCertsPEM(certPEM)
	if err != nil {
		return nil
	}
	return chain[0].DNSNames
}

func encodeCertificates(ders ...[]byte) []byte {
	var encoded []byte
	for _, der := range ders {
		encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: der})...)
	}
	return encoded
}
