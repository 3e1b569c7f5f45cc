using System;
using System.Collections.Generic;

namespace Meshnode
{
    /// <summary>The state of a deterministic game.</summary>
    public abstract class Game<TSelf>
    {
        public abstract void Step(Json tick, TickRandom random);

        /// <summary>A copy that shares nothing that Step changes.</summary>
        public abstract TSelf Copy();

        /// <summary>Called only on states that are final.</summary>
        public abstract string Checksum(long tick);

        /// <summary>Read what another player's game gave in a snapshot op.</summary>
        public virtual void Restore(byte[] data)
        {
            throw new NotSupportedException("the match goes on from a snapshot, but the game has no Restore");
        }
    }

    /// <summary>Obeys the sidecar's requests. Each frame: Input, Advance, and Obey the frame event.</summary>
    public sealed class Rollback<TGame> where TGame : Game<TGame>
    {
        readonly Sidecar sidecar;
        readonly Dictionary<int, TGame> slots = new Dictionary<int, TGame>();

        public TGame State { get; private set; }

        /// <param name="options">The fields of the rollback op.</param>
        public Rollback(Sidecar sidecar, TGame state, Json options = null)
        {
            this.sidecar = sidecar;
            State = state;
            sidecar.Send("rollback", options);
        }

        public void Obey(Json frame)
        {
            foreach (var request in frame["requests"])
            {
                int slot = request["slot"].Int;
                switch (request["do"].String)
                {
                    case "advance":
                        State.Step(request, new TickRandom(request["seed"].String));
                        break;
                    case "save":
                        slots[slot] = State.Copy();
                        break;
                    case "load":
                        State = slots[slot].Copy();
                        break;
                    case "checksum":
                        string value = slots[slot].Checksum(request["tick"].Long);
                        var fields = new Json { { "tick", request["tick"] }, { "value", value } };
                        sidecar.Send("checksum", fields);
                        break;
                    case "restore":
                        State.Restore(request["data"].Bytes);
                        break;
                }
            }
        }
    }
}
