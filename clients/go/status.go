package snowlease

import (
	"context"
	"encoding/json"
	"errors"
)

// Status is the sidecar's state.
type Status struct {
	// Ready is whether IDs flow.
	Ready bool `json:"ready"`
	// State is waiting, serving, reserve, spent, clock-rolled-back, layout-run-out or stopping.
	State string `json:"state"`
	// Message is the state in words.
	Message string `json:"message"`
	// Version is the sidecar's release.
	Version string `json:"version"`
	// Pool is empty in local mode.
	Pool string `json:"pool"`
	// WorkerID is nil until the pod has a lease.
	WorkerID *int `json:"workerId"`
	// IDsIssued counts from the sidecar's start, and includes the IDs that clients threw away.
	IDsIssued int64 `json:"idsIssued"`
	// LeaseTrouble says why the lease is not being renewed, if it is not.
	LeaseTrouble string `json:"leaseTrouble"`
	// Raw is the whole reply, which also describes the layout, the window, the clock and the sequences.
	Raw json.RawMessage `json:"-"`
}

// Status returns the sidecar's state, whether or not IDs flow.
func (c *Client) Status(ctx context.Context) (Status, error) {
	if err := c.checkSettings(); err != nil {
		return Status{}, err
	}
	var status Status
	err := c.sidecar.roundTrip(ctx, "/v1/status", func(received reply) error {
		if json.Unmarshal(received.body, &status) != nil || status.State == "" {
			return errors.New("it is not a status")
		}
		status.Raw = received.body
		return nil
	})
	if err != nil {
		return Status{}, err
	}
	return status, nil
}
