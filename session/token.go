package session

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"strings"

	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// A session is stored under its ID, in the scope of its user, with the hash of its token. Rotate
// changes only that hash and not the key, so a rotation cannot hide a session from a concurrent
// revocation.
//
// An issued token is tokenPrefix followed, in base64url, by a secret and the session's storageID.
// The storageID is masked with the secret's hash, so that no part of a token is in the store. For
// a caller-supplied token, an alias under the token's hash holds the storageID.
const (
	tokenPrefix = "bs1_"
	secretSize  = 32
	idSize      = 12
)

// storageID is a session's ID followed by the hash of its user, or by zeros if it is anonymous.
type storageID [2 * idSize]byte

// getUserStorageID returns the storageID of user with a zero session ID.
func getUserStorageID(user string) (id storageID) {
	if user != "" {
		sum := sha256.Sum256([]byte(user))
		copy(id[idSize:], sum[:])
	}
	return id
}

func newStorageID(user string) storageID {
	id := getUserStorageID(user)
	rand.Read(id[:idSize])
	return id
}

func (id *storageID) applyMask(secret []byte) {
	sum := sha256.Sum256(secret)
	subtle.XORBytes(id[:], id[:], sum[:])
}

func (id storageID) newToken() string {
	secret := make([]byte, secretSize, secretSize+len(id))
	rand.Read(secret)
	id.applyMask(secret)
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(append(secret, id[:]...))
}

// parseToken reports false for a token that this package cannot have issued.
func parseToken(token string) (id storageID, isIssued bool) {
	var raw [secretSize + len(id)]byte
	text, ok := strings.CutPrefix(token, tokenPrefix)
	if !ok || len(text) != base64.RawURLEncoding.EncodedLen(len(raw)) {
		return id, false
	}
	if n, err := base64.RawURLEncoding.Decode(raw[:], []byte(text)); err != nil || n != len(raw) {
		return id, false
	}
	id = storageID(raw[secretSize:])
	id.applyMask(raw[:secretSize])
	return id, true
}

func hashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return string(sum[:])
}

// validateSuppliedToken validates a caller-supplied token.
func validateSuppliedToken(token string) error {
	if _, isIssued := parseToken(token); isIssued {
		return errs.Invalidf("the token has the format that Create issues, so it cannot be used as a caller-supplied token; use Update to change its session")
	}
	return validate.Length("token", token, validate.MaxKey)
}
