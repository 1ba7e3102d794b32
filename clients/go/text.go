package snowlease

import (
	"context"
	"fmt"
	"math"
	"strings"
)

// TextFormat is a way to write a snowflake ID as short text. Texts have a fixed width, and sort byte by byte as their
// numbers do.
type TextFormat int

const (
	// Base62 has 11 digits and letters. Case matters, so a column that holds it must be case-sensitive.
	Base62 TextFormat = 62
	// Base32 is Crockford's, with 13 digits and capital letters.
	Base32 TextFormat = 32
)

const (
	base62Alphabet, base62Width = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz", 11
	base32Alphabet, base32Width = "0123456789ABCDEFGHJKMNPQRSTVWXYZ", 13
)

func (f TextFormat) String() string {
	return fmt.Sprintf("base%d", int(f))
}

func (f TextFormat) check() error {
	if f != Base62 && f != Base32 {
		return badRequest("bad-parameter", "there is no format "+f.String(), "pass Base62 or Base32")
	}
	return nil
}

// Encode writes any snowflake ID, also one with a gene, as the sidecar does.
func (f TextFormat) Encode(id int64) (string, error) {
	if id < 0 {
		return "", badID(id)
	}
	if err := f.check(); err != nil {
		return "", err
	}
	return f.spell(id), nil
}

// spell has a loop for each base, so that the compiler need not divide.
func (f TextFormat) spell(id int64) string {
	var text [base32Width]byte
	rest := uint64(id)
	if f == Base32 {
		for at := base32Width - 1; at >= 0; at, rest = at-1, rest/32 {
			text[at] = base32Alphabet[rest%32]
		}
		return string(text[:])
	}
	for at := base62Width - 1; at >= 0; at, rest = at-1, rest/62 {
		text[at] = base62Alphabet[rest%62]
	}
	return string(text[:base62Width])
}

// Parse gives the ID that a text stands for. In Base32, case and hyphens do not matter, I and L are 1, and O is 0.
func (f TextFormat) Parse(text string) (int64, error) {
	if err := f.check(); err != nil {
		return 0, err
	}
	if id, ok := f.read(strings.TrimSpace(text)); ok {
		return id, nil
	}
	detail := fmt.Sprintf("%s is not an ID in %v", quote(text), f)
	return 0, badRequest("bad-id", detail, "pass all 11 characters of base62, or all 13 of base32")
}

func (f TextFormat) read(text string) (id int64, ok bool) {
	alphabet, width := base62Alphabet, base62Width
	if f == Base32 {
		// A first hyphen is the sign of a negative number.
		if strings.HasPrefix(text, "-") {
			return 0, false
		}
		alphabet, width, text = base32Alphabet, base32Width, strings.Map(asCrockfordReads, text)
	}
	if len(text) != width {
		return 0, false
	}
	for _, symbol := range []byte(text) {
		digit := int64(strings.IndexByte(alphabet, symbol))
		if digit < 0 || id > (math.MaxInt64-digit)/int64(f) {
			return 0, false
		}
		id = id*int64(f) + digit
	}
	return id, true
}

// formatOf returns the format that a text fits. The widths differ, so at most one does.
func formatOf(text string) (TextFormat, bool) {
	for _, format := range []TextFormat{Base62, Base32} {
		if _, fits := format.read(text); fits {
			return format, true
		}
	}
	return 0, false
}

func asCrockfordReads(symbol rune) rune {
	switch {
	case symbol == '-':
		return -1
	case strings.ContainsRune("IiLl", symbol):
		return '1'
	case strings.ContainsRune("Oo", symbol):
		return '0'
	case 'a' <= symbol && symbol <= 'z':
		return symbol - 'a' + 'A'
	default:
		return symbol
	}
}

// NextTextID returns one snowflake ID as short text. It is in order with those of [Client.NextID].
func (c *Client) NextTextID(ctx context.Context, format TextFormat) (string, error) {
	return nextTextID(ctx, c, format)
}

// NextTextIDs is [Client.NextTextID] for a batch.
func (c *Client) NextTextIDs(ctx context.Context, count int, format TextFormat) ([]string, error) {
	return nextTextIDs(ctx, c, count, format)
}

// NextTextID is like [Client.NextTextID].
func (f *Fake) NextTextID(ctx context.Context, format TextFormat) (string, error) {
	return nextTextID(ctx, f, format)
}

// NextTextIDs is like [Client.NextTextIDs].
func (f *Fake) NextTextIDs(ctx context.Context, count int, format TextFormat) ([]string, error) {
	return nextTextIDs(ctx, f, count, format)
}

func nextTextID(ctx context.Context, from Source, format TextFormat) (string, error) {
	if err := format.check(); err != nil {
		return "", err
	}
	id, err := from.NextID(ctx)
	if err != nil {
		return "", err
	}
	return format.spell(id), nil
}

func nextTextIDs(ctx context.Context, from Source, count int, format TextFormat) ([]string, error) {
	if err := format.check(); err != nil {
		return nil, err
	}
	ids, err := from.NextIDs(ctx, count)
	if err != nil {
		return nil, err
	}
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = format.spell(id)
	}
	return texts, nil
}
