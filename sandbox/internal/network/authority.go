package network

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/redoubt-sandbox/redoubt/netstack/inspect"
)

const certificateBlock = "CERTIFICATE"

// certify makes an authority, and has it sign one certificate for the hosts of the
// secrets. The authority's key is then dropped, so it can never sign another.
func (f *Fence) certify() error {
	authorityKey, err1 := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, err2 := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	// It is trusted only while the sandbox runs, which may be for long.
	from, until := time.Now().AddDate(0, 0, -1), time.Now().AddDate(10, 0, 0)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Redoubt sandbox " + rand.Text()[:8]}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, authorityKey.Public(), authorityKey)
	if err != nil {
		return err
	}
	authority, err := x509.ParseCertificate(encoded)
	if err != nil {
		return err
	}
	f.Authority = string(pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: encoded}))

	hosts := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Redoubt broker"}, NotBefore: from, NotAfter: until, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, s := range f.Broker.Rules.Secrets {
		if s.Host.Name != "" {
			hosts.DNSNames = append(hosts.DNSNames, string(s.Host.Name))
		} else {
			hosts.IPAddresses = append(hosts.IPAddresses, s.Host.Addresses.Addr().AsSlice())
		}
	}
	if f.Broker.Certificate, err = x509.CreateCertificate(rand.Reader, hosts, authority, key.Public(), authorityKey); err != nil {
		return err
	}
	encoded, err = x509.MarshalPKCS8PrivateKey(key)
	f.Broker.Key = inspect.Value(encoded)
	return err
}

// systemRoots returns the path of the distribution's file of roots, or "".
func systemRoots() string {
	for path := range strings.FieldsSeq("/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem") {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// hostRoots returns, in PEM, what OpenSSL and Go trust on the host: SSL_CERT_FILE, and
// SSL_CERT_DIR or else the distribution's roots.
func hostRoots() (roots []byte, err error) {
	if path := os.Getenv("SSL_CERT_FILE"); path != "" {
		if roots, err = readCertificates(path); err == nil && len(roots) == 0 {
			err = fmt.Errorf("%s has no certificate in PEM", path)
		}
		if err != nil {
			return nil, fmt.Errorf("SSL_CERT_FILE: %w", err)
		}
	}
	paths := []string{systemRoots()}
	if folders := os.Getenv("SSL_CERT_DIR"); folders != "" {
		paths = nil
		for _, folder := range filepath.SplitList(folders) {
			entries, _ := os.ReadDir(folder) // Others pass over one that is missing too.
			for _, e := range entries {
				paths = append(paths, filepath.Join(folder, e.Name()))
			}
		}
	}
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return path == os.Getenv("SSL_CERT_FILE") }) {
		more, _ := readCertificates(path)
		roots = append(roots, more...)
	}
	if len(roots) == 0 {
		return nil, errors.New("the host trusts no certificate authority, so no secret could be sent; install ca-certificates, or set SSL_CERT_FILE")
	}
	return roots, nil
}

// readCertificates leaves out all else that a file has, such as a key.
func readCertificates(path string) (certificates []byte, err error) {
	text, err := os.ReadFile(path)
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == certificateBlock {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	return certificates, err
}
