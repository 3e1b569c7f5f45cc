// A bot races with rollback, and prints the state's hash once a second.
//   mcs -out:race.exe Runtime/*.cs Samples~/Race/Race.cs
//   mono race.exe meshnode host --players 2 --schema ../race.schema.json

using System;
using System.Linq;
using Meshnode;

sealed class Race : Game<Race>
{
    const int LastTick = 300;
    long[] distances = new long[64];

    public override void Step(Json tick, TickRandom random)
    {
        foreach (var input in tick["inputs"])
            if (input["controls"]["push"].Bool) distances[input["player"].Int] += 1 + random.Below(6);
    }

    public override Race Copy() => new Race { distances = distances.ToArray() };

    public override string Checksum(long tick)
    {
        long hash = distances.Aggregate(0L, (sum, distance) => (sum * 31 + distance) % 1000000007);
        Console.WriteLine($"tick {tick} hash {hash}");
        return hash.ToString();
    }

    static void Main(string[] args)
    {
        using (var sidecar = Sidecar.Start(args[0], args.Skip(1).ToArray()))
        {
            var options = new Json { { "ignore", Json.Array("order", "status", "final") } };
            var rollback = new Rollback<Race>(sidecar, new Race(), options);
            var bot = new Random();
            int rollbacks = 0;
            while (true)
            {
                // In Unity, call Poll() with no timeout from Update, until it gives null.
                var next = sidecar.Poll(1000) ?? Json.Null;
                switch (next["event"].String)
                {
                    case "clock":
                        sidecar.Input(new Json { { "push", bot.Next(2) == 0 } });
                        sidecar.Advance();
                        break;
                    case "frame":
                        if (next["rollback"].Int > 0) rollbacks++;
                        rollback.Obey(next);
                        if (next["final_tick"].Long >= LastTick) sidecar.Leave();
                        break;
                    case "lobby":
                        Console.WriteLine("lobby " + next["code"].String);
                        break;
                    case "desync":
                    case "error":
                        Console.WriteLine(next);
                        break;
                    case "ended":
                        Console.WriteLine($"ended after {rollbacks} rollbacks: {next["reason"].String}");
                        return;
                }
            }
        }
    }
}
