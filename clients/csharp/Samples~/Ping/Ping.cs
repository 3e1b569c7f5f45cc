// Times messages from SendMessage until they are final, and prints the median.
//   mcs -out:ping.exe Runtime/*.cs Samples~/Ping/Ping.cs
//   mono ping.exe COUNT meshnode run solo.toml --key me.key
//   mono ping.exe COUNT attach PORT TOKEN

using System;
using System.Diagnostics;
using System.Linq;
using System.Text;
using System.Threading;
using Meshnode;

static class Ping
{
    static void Main(string[] args)
    {
        using (var sidecar = args[1] == "attach"
            ? Sidecar.Attach(int.Parse(args[2]), args[3])
            : Sidecar.Start(args[1], args.Skip(2).ToArray()))
        {
            var timesUs = Enumerable.Range(0, int.Parse(args[0])).Select(n => Time(sidecar, n)).ToList();
            sidecar.Leave();
            timesUs.Sort();
            Console.WriteLine($"median {timesUs[timesUs.Count / 2]} us");
        }
    }

    static long Time(Sidecar sidecar, int number)
    {
        Thread.Sleep(2);
        var data = Encoding.ASCII.GetBytes(number.ToString().PadRight(128));
        var watch = Stopwatch.StartNew();
        sidecar.SendMessage(data);
        while (true)
        {
            var next = sidecar.Poll(1000) ?? Json.Null;
            if (next["event"].String == "ended") throw new Exception(next["reason"].String);
            if (next["event"].String == "message" && next["data"].Bytes.SequenceEqual(data))
                return watch.ElapsedTicks * 1000000 / Stopwatch.Frequency;
        }
    }
}
