"""The model of `oral_model` by matrix exponentials. Steady state is approximated by repeated doses."""

from types import SimpleNamespace

import numpy as np
from scipy.linalg import expm
from threadpoolctl import threadpool_limits

_WASHOUT_TIME = 130  # hours; the smallest rate constant of the tests, about 0.2, gives a decay to 1e-11
_PARAMETERS_WITH_ETA = ("XKA", "XK", "BIO", "LAG", "DUR", "FLOW", "FRAC", "INIT")


class ReferenceSystem:
    def __init__(self, time, central=0.0):
        self.time, self.amounts, self.is_output_on = time, np.array([0, central, 0.0]), False
        self.doses, self.infusions = [], []

    def schedule_doses(self, record, dose_numbers):
        self.doses += [
            (record.TIME + dose_number * record.II + record.LAG, record) for dose_number in dose_numbers
        ]
        self.doses.sort(key=lambda dose: dose[0])

    def apply_dose(self, record, parameters):
        amount, compartment = record.AMT * parameters.BIO, int(record.CMT) - 1
        if record.RATE == 0:
            self.amounts[compartment] += amount
        else:
            rate = amount / parameters.DUR if record.RATE == -2 else record.RATE
            self.infusions.append(
                SimpleNamespace(compartment=compartment, remaining_amount=amount, rate=rate)
            )

    def advance_to_time(self, end, parameters):
        while self.doses and self.doses[0][0] <= end:
            time, record = self.doses.pop(0)
            self.integrate_to_time(time, parameters)
            self.apply_dose(record, parameters)
        self.integrate_to_time(end, parameters)

    def integrate_to_time(self, end, parameters):
        while self.time < end:
            rates = [parameters.FLOW if infusion.rate == -1 else infusion.rate for infusion in self.infusions]
            running = list(zip(self.infusions, rates, strict=True))
            step_size = min(
                [end - self.time, *(infusion.remaining_amount / rate for infusion, rate in running)]
            )
            matrix = np.zeros((4, 4))
            matrix[:2, 0] = -parameters.XKA, parameters.XKA
            matrix[1:3, 1] = -parameters.XK, parameters.XK * parameters.FRAC * self.is_output_on
            for infusion, rate in running:
                matrix[infusion.compartment, 3] += rate
                infusion.remaining_amount -= rate * step_size
            self.amounts = (expm(matrix * step_size) @ [*self.amounts, 1])[:3]
            self.infusions = [infusion for infusion in self.infusions if infusion.remaining_amount > 1e-11]
            self.time += step_size

    def apply_steady_state(self, record):
        history = ReferenceSystem(record.TIME - _WASHOUT_TIME)
        if record.AMT:
            history.schedule_doses(record, range(-int(_WASHOUT_TIME / record.II), int(record.ADDL) + 1))
        else:
            history.infusions = [
                SimpleNamespace(compartment=int(record.CMT) - 1, remaining_amount=np.inf, rate=record.RATE)
            ]
        history.advance_to_time(record.TIME, record)
        if record.SS != 2:
            self.amounts, self.doses, self.infusions = np.zeros(3), [], []
        self.amounts += history.amounts
        self.doses = sorted(self.doses + history.doses, key=lambda dose: dose[0])
        self.infusions += history.infusions if record.AMT else []

    def apply_record(self, record):
        if record.SS:
            self.apply_steady_state(record)
        elif record.AMT:
            self.schedule_doses(record, range(int(record.ADDL) + 1))
            self.advance_to_time(record.TIME, record)
        self.is_output_on |= record.EVID == 2 and record.CMT == 3
        compartment = int(abs(record.CMT if record.EVID == 0 else record.PCMT) or 2) - 1
        prediction = self.amounts[compartment] / (record.VOL if compartment == 1 else 1)
        if record.CMT < 0:
            compartment = -int(record.CMT) - 1
            self.amounts[compartment] = 0
            self.is_output_on &= compartment != 2
            self.infusions = [infusion for infusion in self.infusions if infusion.compartment != compartment]
            self.doses = [(time, pending) for time, pending in self.doses if compartment + 1 != pending.CMT]
        return prediction


@threadpool_limits.wrap(1)
def compute_predictions(frame, etas):
    """Return F for each record of `frame`. `etas` has shape (record count, ETA count)."""
    individual = frame.assign(
        **{name: frame[name] * np.exp(etas[:, i]) for i, name in enumerate(_PARAMETERS_WITH_ETA)}
    )
    predictions, subject = [], None
    for record in individual.itertuples():
        if subject != record.ID or record.EVID >= 3:
            subject, system = record.ID, ReferenceSystem(record.TIME, record.INIT)
        system.advance_to_time(record.TIME, record)
        predictions.append(system.apply_record(record))
    return np.array(predictions)
