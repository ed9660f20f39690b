package identity

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

const publicKeyPrefix = "ed25519:"

// A PublicKey verifies the signatures of one name. A receiver pins it to that name in its config file.
type PublicKey [ed25519.PublicKeySize]byte

// String returns the form that users copy into a config file.
func (k PublicKey) String() string { return publicKeyPrefix + base64.StdEncoding.EncodeToString(k[:]) }

// UnmarshalText reads the form that String returns.
func (k *PublicKey) UnmarshalText(text []byte) error {
	encoded, ok := strings.CutPrefix(strings.TrimSpace(string(text)), publicKeyPrefix)
	raw, err := base64.StdEncoding.DecodeString(encoded)
	if !ok || err != nil || len(raw) != len(k) {
		return errors.New("not a public key; paste the line that `xfer mesh key` prints on the sender's machine")
	}
	copy(k[:], raw)
	return nil
}

// A Key signs Handoffs for one name.
type Key struct {
	private ed25519.PrivateKey
}

// Public returns the half of k that receivers pin.
func (k *Key) Public() PublicKey { return PublicKey(k.private[ed25519.SeedSize:]) }

// KeyPath returns where name's key is kept.
func KeyPath(dir registry.Dir, name string) string { return dir.State(name, "key.pem") }

// KeyFor returns name's key. On first use it generates the key and saves it.
func KeyFor(dir registry.Dir, name string) (*Key, error) {
	if err := durable.MkdirAll(dir.State(name)); err != nil {
		return nil, err
	}
	lock, err := durable.LockDir(dir.State(name)) // Concurrent first uses must get the same key.
	if err != nil {
		return nil, err
	}
	defer lock.Unlock()
	path := KeyPath(dir, name)
	if key, err := ReadKey(path); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, err
	}
	if err := durable.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600); err != nil {
		return nil, err
	}
	return &Key{private: private}, nil
}

// ReadKey reads a key file: PKCS #8 in PEM, as OpenSSL also writes it.
func ReadKey(path string) (*Key, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(data); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if private, ok := parsed.(ed25519.PrivateKey); ok {
			return &Key{private: private}, nil
		}
	}
	return nil, fmt.Errorf("%s is not an Ed25519 private key in PEM form; `xfer mesh key` makes one", path)
}
