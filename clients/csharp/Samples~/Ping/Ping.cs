// Times messages from SendMessage until they are final, and prints the median.
//   mcs -out:ping.exe Runtime/*.cs Samples~/Ping/Ping.cs
//   mono ping.exe COUNT BYTES meshnode run solo.toml --key me.key
//   mono ping.exe COUNT BYTES attach PORT TOKEN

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
        using (var sidecar = args[2] == "attach"
            ? Sidecar.Attach(int.Parse(args[3]), args[4])
            : Sidecar.Start(args[2], args.Skip(3).ToArray()))
        {
            var size = int.Parse(args[1]);
            var timesUs = Enumerable.Range(0, int.Parse(args[0])).Select(n => Time(sidecar, n, size)).ToList();
            sidecar.Leave();
            timesUs.Sort();
            Console.WriteLine($"median {timesUs[timesUs.Count / 2]} us");
        }
    }

    static long Time(Sidecar sidecar, int number, int size)
    {
        Thread.Sleep(2);
        var data = Encoding.ASCII.GetBytes(number.ToString().PadRight(size));
        var expected = Convert.ToBase64String(data);
        var watch = Stopwatch.StartNew();
        sidecar.SendMessage(data);
        while (true)
        {
            var next = sidecar.Poll(1000) ?? Json.Null;
            if (next["event"].String == "ended") throw new Exception(next["reason"].String);
            if (next["event"].String == "message" && next["data"].String == expected)
                return watch.ElapsedTicks * 1000000 / Stopwatch.Frequency;
        }
    }
}
