// Package snowlease is a client for the snowlease sidecar.
//
//	ids := snowlease.New(snowlease.DefaultTimeout)
//	id, err := ids.NextID(ctx)
//
// A call retries until its timeout or its context ends, and then fails: it never makes an ID itself.
// Retrying is safe, because a reply that was lost only leaves a gap. Every error is a [*Problem].
//
// Let your code take a [Source], and its tests can give it a [Fake].
package snowlease

import "context"

// Source is what a [Client] and a [Fake] both do. All methods are safe for concurrent use.
//
// A shard key is a whole number of up to 64 digits, given as any integer type, a string or a [fmt.Stringer].
// A count is from 1 to 100,000.
//
// A later release may add methods, so embed a Source in your own implementation.
type Source interface {
	// NextID returns one snowflake ID.
	NextID(ctx context.Context) (int64, error)
	// NextIDs returns snowflake IDs, in increasing order.
	NextIDs(ctx context.Context, count int) ([]int64, error)

	// NextTextID returns one snowflake ID as short text.
	NextTextID(ctx context.Context, format TextFormat) (string, error)
	// NextTextIDs is NextTextID for a batch.
	NextTextIDs(ctx context.Context, count int, format TextFormat) ([]string, error)

	// NextGeneID returns a snowflake ID with id % shards == key % shards.
	NextGeneID(ctx context.Context, key any, shards int) (int64, error)
	// NextGeneIDs is NextGeneID for a batch.
	NextGeneIDs(ctx context.Context, key any, shards, count int) ([]int64, error)
	// NextSuffixID returns a snowflake ID followed by the key's last six digits, which is too long for 64 bits.
	NextSuffixID(ctx context.Context, key any) (string, error)
	// NextSuffixIDs is NextSuffixID for a batch.
	NextSuffixIDs(ctx context.Context, key any, count int) ([]string, error)

	// NextValue returns a sequence's next value. It is text, because a dated serial may have a prefix.
	NextValue(ctx context.Context, key string) (string, error)
	// Sequence returns a handle to a sequence. A key that cannot be used is the error of the handle's calls.
	Sequence(key string) Sequence

	// NextUUID returns a UUID of version 7, or of the version given.
	NextUUID(ctx context.Context, version ...UUIDVersion) (string, error)
	// NextUUIDs is NextUUID for a batch.
	NextUUIDs(ctx context.Context, count int, version ...UUIDVersion) ([]string, error)

	// Decode takes apart a snowflake ID or a UUID, given as any integer type, a string or a [fmt.Stringer].
	Decode(ctx context.Context, id any, options ...DecodeOption) (Decoded, error)
	// Status returns the sidecar's state, whether or not IDs flow.
	Status(ctx context.Context) (Status, error)

	// Close drops all values and connections. Calls in progress finish, and a later call starts again.
	Close() error
}

// Sequence draws from one counter. It is safe for concurrent use.
type Sequence interface {
	// Next returns the next value as text.
	Next(ctx context.Context) (string, error)
	// NextInt64 returns the next value as a number. A serial with a prefix is refused as wrong-sequence-shape.
	NextInt64(ctx context.Context) (int64, error)
	// NextBatch returns the next values as text: all that are asked for, or none.
	NextBatch(ctx context.Context, count int) ([]string, error)
}

// UUIDVersion chooses a kind of UUID.
type UUIDVersion int

const (
	// UUIDv4 is random.
	UUIDv4 UUIDVersion = 4
	// UUIDv7 begins with the time, and so increases.
	UUIDv7 UUIDVersion = 7
)

var (
	_ Source = (*Client)(nil)
	_ Source = (*Fake)(nil)
)
