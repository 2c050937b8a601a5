package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/sync/semaphore"
)

var (
	errWrongPassword = errors.New("wrong user name or password")
	// This is how Spring Security marks the encoding of a password.
	passwordEncoding = regexp.MustCompile(`^\{([\w@.-]+)\}`)
)

type userList struct {
	accounts map[string]*account
	// dummyHash is a hash to check for unknown names, so that they take as long.
	dummyHash []byte
	// hashing limits the processors that wrong passwords can occupy.
	hashing *semaphore.Weighted
}

type account struct {
	identity *Identity
	hash     []byte // nil for a plain password
	// digest is the SHA-256 of the password, once it is known. bcrypt is too slow
	// to run on every request.
	digest atomic.Pointer[[sha256.Size]byte]
}

func newUserList(users []User) (*userList, error) {
	if len(users) == 0 {
		return nil, nil
	}
	l := &userList{
		accounts: make(map[string]*account, len(users)),
		hashing:  semaphore.NewWeighted(int64(max(1, runtime.GOMAXPROCS(0)/2))),
	}
	for i, u := range users {
		a, err := newAccount(u)
		if err == nil && l.accounts[u.Name] != nil {
			err = errors.New("another user has the same name")
		}
		if err != nil {
			return nil, settingError(fmt.Sprintf("Users[%d]", i), fmt.Errorf("user %q: %w", u.Name, err))
		}
		l.accounts[u.Name] = a
		if a.hash != nil {
			l.dummyHash = a.hash
		}
	}
	return l, nil
}

func newAccount(u User) (*account, error) {
	if u.Name == "" || strings.Contains(u.Name, ":") {
		return nil, errors.New("a name is required, and cannot have a colon")
	}
	if i := slices.IndexFunc(u.Scopes, isNotWord); i >= 0 {
		return nil, fmt.Errorf("%q is not a scope", u.Scopes[i])
	}
	id, err := newIdentity(u.Name, slices.Clone(u.Scopes), withoutRolePrefix(u.Roles))
	if err != nil {
		return nil, err
	}
	a := &account{identity: id}
	encoding := passwordEncoding.FindString(u.Password)
	password := u.Password[len(encoding):]
	_, notHash := bcrypt.Cost([]byte(password))
	switch {
	case password == "":
		return nil, errors.New("the password is empty")
	case encoding == "{bcrypt}" && notHash != nil:
		return nil, errors.New("what follows {bcrypt} is not a bcrypt hash")
	case encoding == "{bcrypt}", encoding == "" && notHash == nil:
		a.hash = []byte(password)
	case encoding == "{noop}", encoding == "":
		a.digest.Store(new(sha256.Sum256([]byte(password))))
	default:
		return nil, errors.New("the password's encoding is neither {bcrypt} nor {noop}")
	}
	return a, nil
}

func (l *userList) verify(ctx context.Context, name, password string) (*Identity, error) {
	digest := sha256.Sum256([]byte(password))
	a, hash := l.accounts[name], l.dummyHash
	if a != nil {
		if known := a.digest.Load(); known != nil && subtle.ConstantTimeCompare(known[:], digest[:]) == 1 {
			return a.identity, nil
		}
		if a.hash != nil {
			hash = a.hash
		}
	}
	if hash == nil {
		return nil, errWrongPassword
	}
	if err := l.hashing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.hashing.Release(1)
	if bcrypt.CompareHashAndPassword(hash, []byte(password)) != nil || a == nil || a.hash == nil {
		return nil, errWrongPassword
	}
	a.digest.Store(new(digest))
	return a.identity, nil
}
