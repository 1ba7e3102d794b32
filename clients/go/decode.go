package snowlease

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strconv"
	"time"
)

// Decoded is what a snowflake ID or a UUID is made of. A field that does not apply is zero.
type Decoded struct {
	// ID is without its suffix.
	ID          string    `json:"id"`
	Time        time.Time `json:"time"`
	TimestampMs int64     `json:"timestampMs"`
	// WorkerID is the datacenter and worker fields read as one number, as in a lease's name.
	WorkerID   int    `json:"workerId"`
	Datacenter int    `json:"datacenter"`
	Worker     int    `json:"worker"`
	Sequence   int64  `json:"sequence"`
	Layout     string `json:"layout"`
	Suffix     string `json:"suffix"`
	// Shard needs the option [Shards].
	Shard int `json:"shard"`
	// Version is a UUID's.
	Version UUIDVersion `json:"version"`
	// Note is the sidecar's warning that digits which were read as decimal could also be a short text.
	Note string `json:"note"`
}

// DecodeOption says more about an ID that is to be decoded.
type DecodeOption func(*decodeOptions)

type decodeOptions struct {
	shards   *int
	suffixed bool
	format   *TextFormat
}

// Shards asks which of that many shards the ID routes to.
func Shards(shards int) DecodeOption {
	return func(o *decodeOptions) { o.shards = &shards }
}

// Suffixed says that the ID ends in a suffix. Its length shows that too, but not in a layout's first months.
func Suffixed() DecodeOption {
	return func(o *decodeOptions) { o.suffixed = true }
}

// InFormat says that the ID is a short text. Without it, a text that happens to have no letter is read as decimal.
func InFormat(format TextFormat) DecodeOption {
	return func(o *decodeOptions) { o.format = &format }
}

func resolveDecodeOptions(given []DecodeOption) (chosen decodeOptions, err error) {
	for _, option := range given {
		if option != nil {
			option(&chosen)
		}
	}
	if chosen.shards != nil {
		err = checkShards(*chosen.shards)
	}
	return chosen, err
}

// Decode takes apart a snowflake ID or a UUID, given as any integer type, a string or a [fmt.Stringer].
// A string may be a short text. It asks the sidecar, which knows the layout.
func (c *Client) Decode(ctx context.Context, id any, options ...DecodeOption) (Decoded, error) {
	chosen, badOption := resolveDecodeOptions(options)
	text, badID := parseID(id, chosen)
	if err := firstError(c.checkSettings(), badOption, badID); err != nil {
		return Decoded{}, err
	}
	route := "/v1/decode/" + url.PathEscape(text) + "?suffixed=" + strconv.FormatBool(chosen.suffixed)
	if chosen.shards != nil {
		route += "&shards=" + strconv.Itoa(*chosen.shards)
	}

	var parts struct {
		Decoded
		// This hides the other, which cannot read a year after 9999.
		Time string `json:"time"`
	}
	err := c.sidecar.roundTrip(ctx, route, func(received reply) error {
		if json.Unmarshal(received.body, &parts) != nil || parts.ID == "" {
			return errors.New("it is not a decoded ID")
		}
		return nil
	})
	if err != nil {
		return Decoded{}, err
	}
	if parts.Time != "" {
		parts.Decoded.Time = time.UnixMilli(parts.TimestampMs).UTC()
	}
	return parts.Decoded, nil
}
