using System;
using System.Collections.Generic;

namespace Meshnode
{
    /// <summary>
    /// The numbers that follow from a tick's seed or a draw's value: xoshiro128** 1.1, as in every client.
    /// </summary>
    public sealed class TickRandom
    {
        uint a, b, c, d;

        public TickRandom(string hex)
        {
            a = Word(hex, 0); b = Word(hex, 1); c = Word(hex, 2); d = Word(hex, 3);
        }

        public uint NextU32()
        {
            uint result = unchecked(Rotate(b * 5, 7) * 9), shifted = b << 9;
            c ^= a; d ^= b; b ^= c; a ^= d; c ^= shifted;
            d = Rotate(d, 11);
            return result;
        }

        /// <summary>From 0 up to the bound, without bias.</summary>
        public uint Below(uint bound)
        {
            if (bound == 0) throw new ArgumentOutOfRangeException(nameof(bound));
            while (true)
            {
                uint value = NextU32();
                if (value < (1L << 32) - (1L << 32) % bound) return value % bound;
            }
        }

        /// <summary>From 0 up to 1.</summary>
        public double NextDouble() => ((long)(NextU32() >> 5) << 26 | NextU32() >> 6) / (double)(1L << 53);

        public void Shuffle<T>(IList<T> items)
        {
            for (int last = items.Count - 1; last > 0; last--)
            {
                int other = (int)Below((uint)last + 1);
                T item = items[last];
                items[last] = items[other];
                items[other] = item;
            }
        }

        static uint Rotate(uint word, int bits) => word << bits | word >> 32 - bits;

        static uint Word(string hex, int place)
        {
            uint word = 0;
            for (int at = 3; at >= 0; at--)
                word = word << 8 | Convert.ToByte(hex.Substring(8 * place + 2 * at, 2), 16);
            return word;
        }
    }
}
